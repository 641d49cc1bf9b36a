#!/usr/bin/env bash
# Run `wildnb finetune` as one Slurm job. Give resources to sbatch, before the script's name:
#   sbatch --gres=gpu:1 slurm/finetune.sbatch --dataset nyala --backend loma --out results
#SBATCH --job-name=wildnb-finetune --requeue --signal=B:USR1@60 --open-mode=append
PATH=$PWD/.venv/bin:$PATH exec wildnb finetune "$@"
