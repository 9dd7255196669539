"""Spark ML's `Word2Vec` and `Word2VecModel`, trained by sgspark. docs/reference/spark-ml.md lists every difference."""

from sgspark.ml.estimator import Word2Vec
from sgspark.ml.model import Word2VecModel

__all__ = ["Word2Vec", "Word2VecModel"]

# Saved pipelines name a stage's class by its module, so that must be this one, wherever the code lives.
Word2Vec.__module__ = Word2VecModel.__module__ = __name__
