# Variables that stand for options of the commands that list and cancel.
first=$(submit --hold -J first -p debug -a 1-2 --wrap true)
second=$(submit --hold -J second --wrap true)
show() { echo "$1: $(env "$1" squeue -h -o %j "${@:2}" 2>&1 | paste -sd ' ')"; }
show SQUEUE_NAMES=first
show SQUEUE_NAMES=first -n second
show SQUEUE_PARTITION=normal
show SQUEUE_STATES=RUNNING
show SQUEUE_USERS=root
show SQUEUE_USERS=root --me
show SQUEUE_ACCOUNT=nobody
show SQUEUE_QOS=normal
show SQUEUE_SORT=-j
show SQUEUE_ARRAY=1
show SQUEUE_ALL=1
show SQUEUE_LOCAL=1
show SLURM_CLUSTERS=lab
SQUEUE_FORMAT=%j SQUEUE_FORMAT2=state squeue -h -j "$second"
SQUEUE_FORMAT=%j squeue -h -j "$second" -O state:
SINFO_PARTITION=debug sinfo -h -o %R
SINFO_SORT=-R sinfo -h -o %R | paste -sd ' '
SINFO_FORMAT=%R sinfo -h -l -p debug
SPRIO_FORMAT="%i %r" sprio --weights | head -1

spread=$(submit --hold -J spread -a 1,8,17,28,41,56 --wrap true)
SLURM_BITSTR_LEN=10 squeue -h -j "$spread" -o %K
SLURM_BITSTR_LEN=0 squeue -h -j "$spread" -o %K

later=$(submit -J later --begin=2060-03-07T08:09 --wrap true)
for format in standard relative '%d/%m %H'; do SLURM_TIME_FORMAT=$format squeue -h -j "$later" -o %S; done

SCANCEL_NAME=second scancel --me
SCANCEL_PARTITION=debug scancel --me
SCANCEL_STATE=RUNNING scancel --me
wait_end "$first" "$second"
echo n | SCANCEL_INTERACTIVE=true scancel "$later" | sed "s/=$later/=ID/; s/$/\n/"
echo y | scancel --interactive "$spread" >/dev/null
wait_end "$spread"
squeue -h --me -o %j
