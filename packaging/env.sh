# shellcheck shell=sh
# Makes sbatch, squeue and Slurm's other names turno's in this shell. For every login:
#   ln -s /usr/lib/turno/env.sh /etc/profile.d/turno.sh
export PATH="/usr/lib/turno/bin:$PATH"
# An empty entry in MANPATH stands for the system's own directories.
export MANPATH="/usr/lib/turno/man:${MANPATH-}"
if [ -n "${BASH_VERSION-}" ] && [ -n "${PS1-}" ] && [ -z "${POSIXLY_CORRECT-}" ]; then
  # shellcheck source=/dev/null
  . /usr/lib/turno/completions.bash
fi
