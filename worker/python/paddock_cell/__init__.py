"""What a cell does in Python. Job code never imports it."""
