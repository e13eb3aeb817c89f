# The columns of sacctmgr and sshare, with their titles and widths.
for entity in user account association qos 'user withassoc' 'account withassoc'; do
  sacctmgr list $entity | head -2
done
sacctmgr list assoc tree format=Account,User%5,MaxWall%-12,GrpCPU,GrpMem,MaxSubmitJobs,DefaultQOS | head -2
sacctmgr -P list qos normal format=Name,Priority,MaxWall,MaxTRESPerUser,MaxJobsPerUser,MaxCPUsPerUser,UsageFactor
sacctmgr -n -P -i -Q list cluster format=Cluster format=QOS 2>&1
sacctmgr -n -P list tres format=Type,Name | grep -E '^(cpu|mem|gres)'
sshare -m | head -2
sshare -l -P | head -1
sshare -M lab -P -o Cluster,Account 2>&1 | head -3
