"""Vectors from parts: one regression after training, on words' n-grams or items' attributes."""
