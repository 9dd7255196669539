"""From text to tokens: all that a query needs. Nothing here loads Numba."""
