"""From files and DataFrames to blocks of tokens. Start with reader.py."""
