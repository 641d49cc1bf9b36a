#!/usr/bin/env bash
# One task of a frozen submission. wildnb submits it as: job.sbatch PYTHON SUBMISSION JOB
#SBATCH --requeue --signal=B:USR1@60 --open-mode=append
exec "$1" -P -c 'from wildnb.cli.main import main; main()' job "$2" "$3"
