"""Where the pipeline's steps run: on this machine's threads, or on Spark. `protocol.py` says what an engine does."""
