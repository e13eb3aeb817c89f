where='echo $SLURM_PROCID $SLURMD_NODENAME'
printf 'compute-2\ncompute-1\ncompute-2\n' >hosts
echo "SLURM_HOSTFILE"
SLURM_HOSTFILE=hosts srun -Q -n3 -m arbitrary sh -c "$where" | sort
echo "arbitrary in a job"
salloc -Q -w 'compute-[1-2]' --exclusive srun -n3 -m arbitrary -w ./hosts sh -c "$where" | sort
echo "--nodefile"
job_output --nodefile=hosts --wrap 'echo $SLURM_JOB_NODELIST'
try sbatch --nodefile=missing --wrap true
