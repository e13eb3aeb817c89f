# What each task of a step has used: from sstat while it runs, and from sacct afterwards.
cat >task.sh <<END
#!/bin/bash
# The tasks write 1, 4 and 7 MiB, and the last one holds over 60 MB.
dd if=/dev/zero of=written.\$SLURM_PROCID bs=1M count=\$((SLURM_PROCID * 3 + 1)) status=none
[[ \$SLURM_PROCID != 2 ]] || printf -v held %60000000s ''
touch ready.\$SLURM_PROCID
$GATE
END
id=$(submit -N 2 -n 3 -w 'compute-[1-2]' --mem=1G --wrap 'srun bash task.sh')
for task in 0 1 2; do wait_file "ready.$task"; done

live() { sstat -n -P -j "$id.0" -o "$@"; }
eventually prints 'compute-2|2|compute-2|2|3' live MaxRSSNode,MaxRSSTask,MaxDiskWriteNode,MaxDiskWriteTask,NTasks
IFS='|' read -r most mean size written <<<"$(live MaxRSS,AveRSS,MaxVMSize,MaxDiskWrite --noconvert)"
check "the largest task has over 60 MB" test "$most" -gt 60000000
check "the mean is under half of that" test "$mean" -lt $((most / 2))
check "its virtual size is no less" test "$size" -ge "$most"
echo "it has written $((written >> 20)) MiB"
sstat -a -n -P -j "$id" -o JobID,NTasks,Nodelist | label ID="$id"
sstat -n -p "$id" --fields=JobID | label ID="$id"
sstat -n -P -j "$id.batch" --format=JobID,AveCPU | label ID="$id" | tr 0-9 N
sstat -i -n -P -j "$id.0" | label ID="$id" | sed -E 's/\|[0-9,]+$/|PIDS/'
sstat -j "$id" | head -2 | cut -c 1-132
echo "a step that does not run: $(sstat -n -j "$id.5" 2>/dev/null)"
try sstat
echo "an unknown field: $(verdict sstat -j "$id" -o NoSuchField)"

touch go
wait_accounted "$id"
past() { sacct -n -P -j "$id.0" -o "$@" | tail -1; }
past MaxRSSNode,MaxRSSTask,MaxVMSizeNode,MaxVMSizeTask,MaxDiskWriteNode,MaxDiskWriteTask,NTasks
past MaxDiskWrite,AveDiskWrite | sed -E 's/\.[0-9]{2}M/M/g'
past AveRSS,MaxVMSize,AveVMSize,MaxDiskRead,AveDiskRead --units=M | sed -E 's/[0-9.]+M/SIZE/g'
past TRESUsageInTot | grep -oE '(cpu|fs/disk|mem|pages|vmem)=' | paste -sd ' '
IFS='|' read -r most mean <<<"$(past MaxRSS,AveRSS --noconvert)"
check "the mean peak is between a quarter and half of the largest" test "$mean" -gt $((most / 4)) -a "$mean" -lt $((most / 2))
