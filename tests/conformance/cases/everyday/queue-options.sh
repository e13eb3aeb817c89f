# Options of squeue that portals and aliases give.
both=$(submit -J both -p normal,debug --begin=now+1hour --wrap true)
submit --hold -J small --mem=500M --wrap true >/dev/null
submit --hold -J large --mem=2G --wrap true >/dev/null
squeue -h --priority -j "$both" -S P -o '%j %P'
squeue -h -n small,large -S m -o %j
squeue -h -j "$both.0" -o %j
squeue -M lab -n small -o %j 2>&1
squeue -h -M all --local --hide --array-unique -n small -o %j 2>&1
squeue -h --federation --sibling -n small -o %j 2>&1
try squeue -M elsewhere
try sinfo -M elsewhere
echo "scancel -M elsewhere: $(verdict scancel -M elsewhere "$both")"
sinfo -M lab -p debug -o %P 2>&1
scancel -M lab "$both" 2>&1
wait_end "$both"
check "an unknown id is called invalid" grep -q 'Invalid job id specified' <(squeue -j 9000001 2>&1)
