"""Locations on any file system, locks, checksums, and results that appear whole or not at all."""
