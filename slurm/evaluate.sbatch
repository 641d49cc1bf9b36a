#!/usr/bin/env bash
# Run `wildnb evaluate` as one Slurm job. Give resources to sbatch, before the script's name:
#   sbatch --gres=gpu:1 slurm/evaluate.sbatch --dataset nyala --backend loma --out results
#SBATCH --job-name=wildnb-evaluate --requeue --signal=B:USR1@60 --open-mode=append
PATH=$PWD/.venv/bin:$PATH exec wildnb evaluate "$@"
