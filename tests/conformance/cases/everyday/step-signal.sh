cat >task.sh <<'END'
trap 'echo "$1 got USR1" >>log' USR1
touch "$1"
until [ -e go ]; do sleep 0.1; done 2>/dev/null
END
id=$(submit -n2 --mem=1G --wrap 'srun -n1 --exact --mem=100M sh task.sh a & until [ -e a ]; do sleep 0.1; done; srun -n1 --exact --mem=100M sh task.sh b; wait')
wait_file b
scancel -s USR1 "$id.1"
wait_file log
touch go
wait_end "$id"
cat log
