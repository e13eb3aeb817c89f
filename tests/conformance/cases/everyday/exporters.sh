# The command lines of the Prometheus exporters for Slurm. None may write to standard error.
exec 2>&1
eventually prints idle sinfo -h -o %t
running=$(submit -J running -p l40s -c 2 --gres=gpu:1 --wrap "$GATE")
waiting=$(submit --hold -J waiting -a 1-2 --wrap true)
wait_state "$running" RUNNING

sinfo -h '-o %C'
sinfo -h '-o %D,%T'
sinfo -h -o%R,%C
sinfo -h -N -O NodeList,AllocMem,Memory,CPUsState,StateLong | squeeze
sinfo -a -h '--Format=Nodes: ,StateLong: ,Gres: ,GresUsed:'
sinfo -h '--Format=Nodes: ,Partition: ,Gres: ,GresUsed:' --state=idle,allocated
sinfo -h -N -p l40s -O 'NodeList: ,AllocMem: ,Memory: ,CPUsState: ,StateLong: ,Partition: ,Gres: ,GresUsed:'
sinfo -h -N -p l40s -o '%N|%E|%H|%T'
sinfo -h -o '%R|%D|%T|%b'
sinfo -h -p l40s -o '{"s": "%T", "mem": %m, "p": "%R", "cstate": "%C", "w": %w}'
squeue -a -r -h '-o %a|%u|%T|%C'
squeue -a -r -h -o%P --states=PENDING
squeue -h -o '%P|%T|%C|%r|%u'
squeue -a -r -h -O 'Account:|,UserName:|,Partition:|,State:|,NumNodes:|,NumCPUs:'
squeue --states=all -h -r -j "$waiting" \
  -o '{"a": "%a", "end_time": "%e", "state": "%T", "cpu": %C, "mem": "%m", "array_id": "%K", "r": "%R"}'
scontrol show licenses -o >/dev/null
scontrol show nodes -o | grep gpu-1 | pick NodeName State CPUAlloc CPUTot RealMemory AllocMem Weight | paste -sd ' '
sshare -n -P -o account,fairshare | head -1
sacctmgr show assoc format=User,Account,GrpCPU,GrpMem,GrpJobs,GrpSubmit --noheader --parsable2 | head -1
touch go
