"""A trained model: its files, queries and exports. Nothing here loads Spark, PyTorch or Numba."""

# Here, so that the command's help can list them without importing anything.
EXPORTS = ("word2vec-text", "word2vec-binary", "parquet", "mllib", "projector")
IMPORTS = ("word2vec-text", "word2vec-binary", "fasttext", "glove", "parquet", "mllib")
DECAY = 0.5  # the weight of an event in a history, beside that of the next one
