printf '#!/bin/sh\necho export GREETING=hello $SLURM_PROCID\necho unset GONE\necho print starting\n' >prolog
printf '#!/bin/sh\necho after >ended-$SLURM_PROCID\n' >epilog
chmod +x prolog epilog
GONE=here srun -Q -n2 -l --task-prolog="$PWD/prolog" --task-epilog="$PWD/epilog" \
  sh -c 'echo "$GREETING ${GONE-unset}"' | sort
cat ended-0 ended-1
SLURM_TASK_PROLOG=$PWD/prolog srun -Q printenv GREETING
