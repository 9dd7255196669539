"""spark-submit [SPARK OPTIONS] jobs/retrain.py INPUT... --store STORE --run-id ID, as for `sgspark retrain`."""

import sys

from sgspark.cli.main import main

if __name__ == "__main__":
    main(["retrain", *sys.argv[1:]])
