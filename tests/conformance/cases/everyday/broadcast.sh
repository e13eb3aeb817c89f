printf '#!/bin/sh\necho copied\n' >program
chmod 750 program
cat >job.sh <<'END'
#!/bin/sh
sbcast program "$PWD/copy" && ./copy && stat -c %a copy
sbcast program "$PWD/copy" 2>/dev/null || echo "an existing file is kept"
sbcast -f program "$PWD/copy" && echo replaced
sbcast missing "$PWD/other" 2>/dev/null || echo "a missing file is refused"
END
job_output job.sh
try sbcast program copy
