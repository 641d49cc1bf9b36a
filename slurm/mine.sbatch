#!/usr/bin/env bash
# Run `wildnb mine` as one Slurm job. Give resources to sbatch, before the script's name:
#   sbatch --gres=gpu:1 slurm/mine.sbatch cache --dataset nyala --backend loma
#SBATCH --job-name=wildnb-mine --requeue --signal=B:USR1@60 --open-mode=append
PATH=$PWD/.venv/bin:$PATH exec wildnb mine "$@"
