"""spark-submit [SPARK OPTIONS] jobs/recommend.py MODEL EVENTS... -o TABLE, as for `sgspark recommend`."""

import sys

from sgspark.cli.main import main

if __name__ == "__main__":
    main(["recommend", *sys.argv[1:]])
