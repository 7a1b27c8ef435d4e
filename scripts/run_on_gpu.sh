#!/usr/bin/env bash
# Runs every GPU test and then, if they pass, the GPU benchmark. It stops within ten minutes.
#
#     pip install ".[cuda13,test]" && PYTEST_ADDOPTS="-n 12" scripts/run_on_gpu.sh [FOLDER]
#
# FOLDER (gpu-results by default) gets speed.md, speed.json and tests.txt. PYTHON names the
# interpreter. The status is not 0 if either part fails or runs out of time.
set -uo pipefail

mkdir -p "${1:-gpu-results}" && out=$(cd "${1:-gpu-results}" && pwd) || exit
cd "$(dirname "$0")/.." || exit
python=${PYTHON:-python}

# Without a GPU the tests would be skipped, and so pass.
"$python" -c 'import gpucvi.backend as b; raise SystemExit(b.cuda_problem())' || exit

# An interrupt lets each part clean up and print what it has.
timeout -s INT -k 5 400 "$python" -m pytest -m gpu -q 2>&1 | tee "$out/tests.txt" || exit
timeout -s INT -k 5 $((580 - SECONDS)) "$python" -m benchmarks.speed gpu --json "$out/speed.json" 2>&1 |
    tee "$out/speed.md"
