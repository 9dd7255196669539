"""A store of versions: warm starts, one vector space, gates and rollback. Nothing here loads Spark or PyTorch."""

KEEP = 7  # versions that `prune` leaves. Here, so that the help of the command can show it without importing anything.
