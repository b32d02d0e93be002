"""How the client reaches Redis and waits on it. Nothing here is public."""
