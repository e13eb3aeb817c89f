# The command lines of Open OnDemand's adapter for Slurm, which adds -M to all but sacctmgr.
US=$'\x1f' RS=$'\x1e'
call() { "$@" -M lab 2>&1 | tr "$US$RS" '|>'; }
eventually prints idle sinfo -h -o %t

id=$(printf '#!/bin/bash\n%s\n' "$GATE" | sbatch -H -D "$PWD" -J sys/dashboard/jupyter -o "$PWD/output.log" -p l40s \
  -t 01:00:00 --gpus-per-node 1 -n 2 --export NONE --parsable -M lab | cut -d ';' -f 1)
jobs() { call squeue --all --states=all --noconvert -O "${1//,/:$US,}:$US," "${@:2}"; }
jobs Account,BatchHost,MinCpus,NumCPUs,MinTmpDisk,NumNodes,EndTime,Dependency,Feature,GroupName,OverSubscribe -j "$id"
jobs Sockets,Cores,Name,Threads,Comment,ArrayTaskID,TimeLimit,TimeLeft,MinMemory,TimeUsed,ReqNodes,NodeList -j "$id"
jobs Contiguous,QOS,Partition,PriorityLong,Reason,StartTime,StateCompact,State,UserName,Reservation,WCKey -j "$id"
jobs Licenses,CoreSpec,Nice,SchedNodes,SCT,tres-per-node -j "$id"
# Earlier releases ask by letter.
call squeue --all --states=all --noconvert -j "$id" -o "$RS$(printf "%%%s$US" a B c C d D e E f g h H I j J k K l L m M \
  n N O q P Q r S t T u v w W x X y Y z b)"

call scontrol release "$id"
wait_state "$id" RUNNING
jobs JobID,JobArrayID,StateCompact -u "$USER" -j "$id" | sed "s/^$id|$id|/ID|ID|/"
jobs tres-alloc -j "$id" | grep -oE '(mem|gres/gpu)=[0-9A-Z]+'
call sinfo '-aho %F/%C'
call sinfo -ahNO gres:512,gresused:512,statelong | squeeze | sort -u
call sinfo -ho "$RS%c$US%f" -e
call scontrol show part -o | while read -r line; do
  echo "$(pick PartitionName AllowAccounts AllowQos <<<"$line" | paste -sd ' ')," \
    "$(tr ' ' '\n' <<<"$line" | grep -cvE '^\w+=.+$' || true) tokens without a value"
done
sacctmgr -nP show users withassoc format=account,qos where user=nobody cluster=lab

call scancel "$id"
wait_accounted "$id"
call sacct -P --delimiter "$US" -n --units G --allocations -j "$id" -S now-1days -E now \
  -o User,Group,JobName,ReqMem,AllocCPUS,ReqCPUS,Timelimit,Partition
for command in 'squeue -j' 'scontrol hold' 'scontrol release'; do
  check "$command calls an unknown id invalid" grep -q 'Invalid job id specified' <($command 9000001 2>&1)
done
