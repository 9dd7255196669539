"""The program. Start with train.py: retrain.py, prepare.py and neighbors.py use the same stages.

sources ─► counting ─► planning ─► sharding ─► fitting ─► publishing (in sgspark.io)
"""
