#!lua flags=allow-oom
-- Says whether a sender may use a feature. Any worker may be the one that reads a message, and one that lacks the
-- feature's field answers `invalid`.
-- ARGV: the feature's name. Answer, packed: whether no worker lacks it.
--include common packing needs

for _, offer in ipairs(all_offers()) do
  if not offer.features[ARGV[1]] then
    return encode(boolean(false))
  end
end
return encode(boolean(true))
