"""From tokens to shards of triples, as plain functions of Arrow and NumPy data."""
