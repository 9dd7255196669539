"""The engine for a Spark Connect session, whose client has DataFrames and nothing else of Spark."""
