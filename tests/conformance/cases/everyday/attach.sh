id=$(submit --wrap "srun sh -c 'echo early; touch started; $GATE; echo late'")
wait_file started
sattach "$id.0" >seen &
eventually grep -q early seen
touch go
wait
cat seen
wait_end "$id"
cat "slurm-$id.out"
verdict sattach "$id.0"
