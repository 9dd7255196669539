"""The worker: it streams shards through a kernel and merges with its peers. Nothing here knows of Spark."""
