-- Finding and describing dead letters.

local LETTER_FIELDS = {
  'v', 'id', 'run', 'who', 'status', 'reason', 'died_ms', 'attempt', 'replay', 'size', 'unfit', 'oversized',
}

local function load_letter(entry)
  local letter = read_hash('dead:' .. entry, LETTER_FIELDS)
  letter.entry = tonumber(entry)
  return letter.id and letter
end

local function letter_fields(letter)
  return {
    'entry', letter.entry,
    'status', letter.status,
    'reason', letter.reason,
    'died_ms', tonumber(letter.died_ms),
    'attempt', tonumber(letter.attempt),
    'replay', tonumber(letter.replay),
    'size', tonumber(letter.size),
    'replayable', boolean(not letter.unfit),
  }
end
