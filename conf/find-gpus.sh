#!/usr/bin/env bash
# Spark's GPU discovery script: print the GPUs that this node or container can see.
set -euo pipefail
addresses=$(nvidia-smi --query-gpu=index --format=csv,noheader | sed 's/.*/"&"/' | paste -s -d, -)
echo "{\"name\": \"gpu\", \"addresses\": [$addresses]}"
