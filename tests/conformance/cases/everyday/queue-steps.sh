# squeue --steps, with its formats and filters, and scontrol's record of a step.
cat >job.sh <<END
#!/bin/sh
srun -N 1 -n 1 -J over true
srun -N 2 -n 3 -J wide sh -c 'touch wide; $GATE' &
until [ -e wide ]; do sleep 0.1; done
srun -N 1 -n 1 -w compute-1 --overlap -t 5 -J narrow sh -c 'touch narrow; $GATE'
wait
END
id=$(submit -N 2 -n 4 -w 'compute-[1-2]' --mem=1G job.sh)
array=$(submit -p l40s -a 7 --wrap "srun -J part sh -c 'touch part; $GATE'")
waiting=$(submit --hold --wrap true)
wait_file narrow
wait_file part
show() { squeue "$@" | label ID="$id" ARRAY="$array"; }
show -s -u "$USER" | sed -E 's/[0-9]+:[0-9]{2}/TIME/' | squeeze
show --steps -j "$id" -o '%i|%j|%A|%l|%N|%P|%u'
show -s -j "$id" -O 'StepID:|,StepName:|,StepState:|,NumTasks:|,Nodes:|,Cluster:'
echo "by id: $(show -h -o %i -s "$id.2")"
echo "by ids: $(show -h -o %i --steps="$id.1,${array}_7.0" | paste -sd ' ')"
echo "by node: $(show -h -s -o %i -w compute-2)"
echo "by partition: $(show -h -s -o %i -p l40s | paste -sd ' ')"
echo "by name, reversed: $(squeue -h -s -j "$id" -S -j -o %j | grep -v batch | paste -sd ' ')"
echo "of a waiting job: $(show -h -s -j "$waiting")"
try squeue --steps=first
scontrol show step "$id.1" | pick State Partition NodeList Nodes Tasks Name TimeLimit | paste -sd ' '
echo "a step that is over: $(scontrol show step "$id.0" >/dev/null 2>&1 && echo shown || echo refused)"
touch go
