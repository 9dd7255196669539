"""A model to look at: the map of its words, and the report."""

MAP_WORDS = 150
MOST_MAP_WORDS = 1000
