"""Graphs as corpora: adjacency.py builds a graph from its edges, walks.py walks it, and corpus.py joins the two."""
