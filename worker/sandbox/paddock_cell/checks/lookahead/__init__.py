"""The look-ahead check: where to cut the frames, and what the reruns show (docs/lookahead.md)."""
