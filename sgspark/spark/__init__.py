"""Spark runs the functions of `data` across the cluster and launches the workers of `training`."""
