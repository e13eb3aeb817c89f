try sbatch -t 30 --deadline=now+10minutes --wrap true
try sbatch -t 10 --time-min=20 --wrap true
id=$(submit -t 30 --time-min=5 --deadline=2037-01-31T08:00 --hold --wrap true)
fields "$id" TimeLimit TimeMin Deadline
