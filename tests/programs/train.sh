#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --mem=2G
#SBATCH --time=5
#SBATCH --signal=SIGUSR1@290
#SBATCH --open-mode=append
export GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1
srun python train.py
