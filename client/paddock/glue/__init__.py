"""The name under which earlier releases shipped `paddock.codec` and `paddock.ingest`. See `_moved.py`."""
