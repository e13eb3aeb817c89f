# Without a task count, a job offers mpirun as many tasks as its CPUs hold.
show='echo "${SLURM_NTASKS-unset} $SLURM_TASKS_PER_NODE $SLURM_CPUS_ON_NODE"; srun echo task | wc -l'
job_output --mincpus=3 --wrap "$show"
job_output -N2 --exclusive --wrap "$show"
job_output -N2 --exclusive -c2 --wrap "$show"
job_output -n1 --exclusive --wrap "$show"
job_output -p l40s --gres=gpu:2 --cpus-per-gpu=2 --wrap 'echo "$SLURM_CPUS_ON_NODE"'
job_output -N3 -n7 --exclusive --wrap "$show"
job_output -J outer --wrap 'srun -J inner printenv SLURM_JOB_NAME; srun --cpu-bind=none printenv SLURM_CPU_BIND 2>/dev/null'
