#!/bin/bash
# The pipeline without Prefect, from a workspace: sbatch repro.sbatch VENV [STAGE]
# A job that is pre-empted and requeued goes on from its last checkpoint.
#SBATCH --job-name=coa
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

export PATH="${1:?name the virtual environment}/bin:$PATH"
exec dvc repro "${@:2}"
