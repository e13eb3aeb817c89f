# The fields and fixed formats of sinfo's manual page, and how it groups nodes.
eventually prints idle sinfo -h -o %t
for field in AllocNodes Cluster Comment CPUs Extra Groups MaxCPUsPerNode Memory OverSubscribe PreemptMode \
  PriorityTier Root Size StateComplete Threads Weight GresUsed; do
  sinfo -p debug,l40s -O "$field:" | paste -sd '|'
done
sinfo -h -o '%B|%g|%h|%M|%p|%r|%s|%S|%V|%w'
sinfo -h -o '%c %m %D'
sinfo -h --exact --noconvert -o '%c %m %D'
sinfo -l -p debug | tail -n +2
sinfo -Nl -p debug | sed -n 2p
sinfo -Rl | sed -n 2p | squeeze
sinfo -p l40s -O all | head -1 | tr -d ' '
is_measured() { [[ $(sinfo -h -N -p l40s -o '%O %e') =~ ^[0-9]+\.[0-9]{2}\ [0-9]+$ ]]; }
eventually is_measured

id=$(submit -p l40s --gres=gpu:1 --wrap "$GATE")
wait_state "$id" RUNNING
sinfo -h -p l40s -O GresUsed:
sinfo -h -t alloc -o '%P %D %t'
sinfo -h -t alloc -o '%D %N'
sinfo -h -t cloud -o '%R %F'
sinfo -h -S '#P,-N' -N -o '%R %N' | paste -sd ,
touch go
