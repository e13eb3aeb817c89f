# sacct's filters, its other fields, and times that are cut to the period.
printf '#!/bin/sh\nsrun -N 1 -n 1 sh -c "exit 3"\nsleep 4\n' >job.sh
long=$(submit -J long -N 2 -t 20 -C amd --mem=2G job.sh)
short=$(submit -J short -c 3 -t 5 --wrap true)
wait_accounted "$long" "$short"
names() { echo "$*: $(sacct -n -X -P -j "$long,$short" -o JobName "$@" | paste -sd ' ')"; }
names --nnodes=2
names --ncpus=3-8
names --timelimit-min=5
names --timelimit-min=6 --timelimit-max=30
names --constraints=amd
names --group=conform
names --group=0
names --local --whole-hetjob=no -M lab

sacct -n -P -j "$long" -o JobName,Group,DerivedExitCode,ReqNodes,Suspended,ConsumedEnergy | grep -v ^batch
sacct -n -X -P -j "$long" --noconvert -o ReqMem
check "the group's id" prints "$(id -g)" sacct -n -X -P -j "$long" -o GID
sacct -X -j "$long" -o TimelimitRaw,ReservationId,AdminComment,ResvCPURAW,MaxDiskReadNode | head -2
sacct -l -P -j "$long" | head -1
try sacct --batch-script

start=$(sacct -n -X -P -j "$long" -o Start)
from=$(date -d "$start 1 second" +%FT%T)
to=$(date -d "$start 3 seconds" +%FT%T)
sacct -n -X -P -T -S "$from" -E "$to" -j "$long" -o Start,End,Elapsed,CPUTimeRAW,State | sed "s/$from/FROM/; s/$to/TO/"
sacct -n -P --truncate -S "$from" -E "$to" -j "$long.batch" -o JobName,ElapsedRaw
