#!/usr/bin/env bash
# One GPU under Slurm and Apptainer. A job that is preempted or submitted again goes on where it was.
#
#     apptainer build gpucvi.sif docker-daemon://gpucvi:gpu
#     sbatch slurm.sh data.parquet result
#
#SBATCH --job-name=gpucvi
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=02:00:00
#SBATCH --requeue
set -euo pipefail
export PYTHONNOUSERSITE=1 PYTHONPATH=  # Apptainer passes on the host's environment and home
# In some releases of Slurm, from 22.05 on, srun does not inherit --cpus-per-task.
srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" apptainer exec --nv gpucvi.sif \
  gpucvi select "${1:?give the data}" --out "${2:?give the output folder}" --backend cuda --resume
