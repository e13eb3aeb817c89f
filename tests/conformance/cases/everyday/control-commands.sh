# scontrol's ping, and its copies of a job's script.
scontrol ping | sed -E 's/ at [^ ]+ / at HOST /'
printf '#!/bin/sh\n# caf\xc3\xa9\ntrue\n' >job.sh
id=$(submit --hold job.sh)
array=$(submit --hold -a 1-3 job.sh)
scontrol write batch_script "$id" | sed "s/\b$id\b/ID/g"
check "the default file has the script" cmp job.sh "slurm-$id.sh"
scontrol write batch_script "${array}_2" copy.sh >/dev/null
check "a task's script is its array's" cmp job.sh copy.sh
scontrol -Q --local -M lab show job "$id" | pick GroupId BatchFlag | sed "s/($(id -g))/(GID)/"
printf 'n2\nn1\n' >hosts
scontrol show hostlistsorted "$PWD/hosts"
