# Several options for GPUs work together.
show='echo "$SLURM_NTASKS ${SLURM_GPUS-unset} ${SLURM_GPUS_PER_NODE-unset} $SLURM_GPUS_PER_TASK"'
tasks='printenv CUDA_VISIBLE_DEVICES | sort'
job_output -p l40s --gpus-per-task=1 --ntasks-per-node=2 --gres=gpu:2 -N1 --wrap "srun -l $tasks"
job_output -p l40s --gpus-per-task=1 -n2 --gpus-per-node=2 --wrap "$show; srun -l $tasks"
job_output -p l40s --gpus=2 --gpus-per-task=1 --wrap "$show; srun -l $tasks"
job_output -p l40s --gpus-per-task=1 -n2 --wrap "srun -l --gres=gpu:2 $tasks"
try sbatch -p l40s --gpus=2 --gpus-per-task=1 -n1 --wrap true
try sbatch -p l40s --gpus-per-node=2 --gpus=1 --wrap true
