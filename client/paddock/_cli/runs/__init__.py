"""`paddock runs` and `paddock rerun`. docs/runs.md describes them."""
