#!/bin/bash
# A Prefect worker inside an allocation: sbatch infra/slurm/worker.sbatch VENV
# PREFECT_API_URL, PREFECT_API_AUTH_STRING and MLFLOW_TRACKING_URI come from your environment.
# With --nodes=N, set learner.nodes to N: training stages then spread over them through srun.
#SBATCH --job-name=coa-worker
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=24:00:00
set -euo pipefail

export PATH="${1:?name the virtual environment}/bin:$PATH" DO_NOT_TRACK=1
: "${PREFECT_API_URL:?set it to your Prefect server}"
exec prefect worker start --pool coa-slurm --type process --limit 1 --name "slurm-$SLURM_JOB_ID"
