# The fields of squeue's manual page, for a waiting job and a running one.
waiting=$(submit --hold -J waiting -N 1-2 --ntasks-per-node=2 --mem-per-cpu=2048 --no-requeue --wrap true)
running=$(submit -J running -N 2 -n 4 --mem=2G --wrap "srun -N 1 -n 1 sh -c 'exit 3'; touch started; $GATE")
wait_file started
eventually prints 768 squeue -h -j "$running" -O DerivedEC:
for field in admin_comment BatchFlag BoardsPerNode BurstBuffer BurstBufferState Cluster ClusterFeature Container \
  Contiguous Cores CoreSpec cpus-per-tres Deadline DelayBoot DerivedEC exit_code GroupName HetJobID HetJobIDSet \
  HetJobOffset Licenses MaxNodes MCSLabel mem-per-tres MinMemory MinTime MinTmpDisk Network NTPerBoard NTPerCore \
  NTPerNode NTPerSocket Origin OverSubscribe PreemptTime Prefer Profile Reboot ReqSwitch Requeue ResizeTime SCT \
  SiblingsActive SiblingsViable Sockets SPerBoard STDIN system_comment Threads tres-bind tres-freq tres-per-socket \
  Wait4Switch WCKey; do
  squeue -j "$waiting,$running" -S i -O "$field:" | paste -sd '|'
done
squeue -h -j "$waiting,$running" -S i -O AccrueTime:'|',PreemptTime: | tr 0-9 N
squeue -h -j "$waiting,$running" -S i --noconvert -o '%j %m'
check "the group's id" prints "$(id -g)" squeue -h -j "$running" -o %G
check "the wait is in seconds" test "$(squeue -h -j "$running" -O PendingTime:)" -lt 60
touch go
