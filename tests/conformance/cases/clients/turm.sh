# The dashboard turm lists jobs, follows their output, changes a time limit and cancels jobs.
# uses: turm_demo.py
# timeout: 180
need_python pyte
need turm
cat >train.sh <<JOB
#!/bin/bash
echo epoch 1
echo a warning >&2
$GATE
echo epoch 2
sleep 600
JOB
train=$(submit -J train -t 10 -c 2 --mem=500M -w compute-2 -o '%x-%j.out' -e '%x-%j.err' "$PWD/train.sh")
sweep=$(submit -J sweep -t 5 -p debug --hold --array=1-2 -o 'sweep-%A-%a.out' "$PWD/train.sh")
wait_state "$train" RUNNING
python3 turm_demo.py "$train" "$sweep"
echo "train: $(queued "$train" '%T %l')"
echo "still waiting: $(squeue -h -r -j "$sweep" -o %i | label SWEEP="$sweep")"
