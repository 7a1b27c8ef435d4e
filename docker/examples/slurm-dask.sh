#!/usr/bin/env bash
# All GPUs of one node through dask-cuda: one worker for each.
#
#     sbatch slurm-dask.sh data.parquet result
#
# A Dask scheduler runs any code that reaches its port. So this one listens on loopback only, and
# the job takes the whole node. --exclusive gives it every CPU, and --mem=0 all the memory.
#
#SBATCH --job-name=gpucvi
#SBATCH --nodes=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --gpus-per-node=4
#SBATCH --time=02:00:00
#SBATCH --requeue
set -euo pipefail
export PYTHONNOUSERSITE=1 PYTHONPATH=
inside=(apptainer exec --nv gpucvi.sif)
address=tcp://127.0.0.1:8786
trap 'jobs -p | xargs -r kill' EXIT

"${inside[@]}" dask scheduler --host 127.0.0.1 --port 8786 \
  --no-dashboard --dashboard-address 127.0.0.1:0 &
"${inside[@]}" dask-cuda-worker "$address" --host 127.0.0.1 \
  --no-dashboard --dashboard-address 127.0.0.1:0 &
"${inside[@]}" python -c "
from distributed import Client
Client('$address', timeout=300).wait_for_workers(${SLURM_GPUS_ON_NODE:-1}, timeout=300)"

"${inside[@]}" gpucvi select "${1:?give the data}" --out "${2:?give the output folder}" \
  --backend cuda --scheduler "$address" --resume
