# sreport's headings, for a month in which nothing ran.
report() { sreport "$@" start=2020-01-01 end=2020-02-01 2>&1; }
report cluster utilization | head -6
report cluster utilization -t hourper -T cpu,gres/gpu -P | head -5
report cluster AccountUtilizationByUser tree -t hours
report cluster UserUtilizationByAccount -t percent -p format=Login,Account,Used
report user top topcount=3 --tres=gres/gpu
report job sizesbyaccount grouping=2,8
report job sizesbyaccount printjobcount -P
SREPORT_TRES=gres/gpu report -t seconds user topusage | sed -n 3p
echo "without a header: $(report -n user top)"
try sreport -T nothing cluster utilization
