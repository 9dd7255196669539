"""A trained model: its files, queries and exports. Nothing here loads Spark, PyTorch or Numba."""
