"""Text to triples, as plain functions of Arrow and NumPy data. Nothing here knows of Spark or PyTorch."""
