"""spark-submit [SPARK OPTIONS] jobs/neighbors.py MODEL -o TABLE, with the same arguments as `sgspark neighbors`."""

import sys

from sgspark.cli.main import main

if __name__ == "__main__":
    main(["neighbors", *sys.argv[1:]])
