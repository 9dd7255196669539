"""spark-submit [SPARK OPTIONS] jobs/prepare.py INPUT... -o OUTPUT, with the same arguments as `sgspark prepare`."""

import sys

from sgspark.cli.main import main

if __name__ == "__main__":
    main(["prepare", *sys.argv[1:]])
