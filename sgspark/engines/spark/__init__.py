"""The engine for a classic Spark session. Nothing else below `sgspark.ml` imports PySpark."""
