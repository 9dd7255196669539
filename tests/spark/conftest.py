import os

from tests.pipeline.conftest import in_own_folder, run, start  # noqa: F401

# The JVMs of tests are short-lived, and the optimizing compiler would cost them more than it saves.
os.environ["SPARK_SUBMIT_OPTS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
