"""spark-submit [SPARK OPTIONS] jobs/train.py INPUT... -o OUTPUT, with the same arguments as `sgspark train`."""

import sys

from sgspark.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
