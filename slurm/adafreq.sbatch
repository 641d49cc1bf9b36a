#!/usr/bin/env bash
# Run `wildnb adafreq train` or `evaluate` as one Slurm job. Give resources to sbatch, before the script's name:
#   sbatch --gres=gpu:2 slurm/adafreq.sbatch train --dataset adafreq_panda --out panda
#SBATCH --job-name=wildnb-adafreq --requeue --signal=B:USR1@60 --open-mode=append
PATH=$PWD/.venv/bin:$PATH exec wildnb adafreq "$@"
