# shellcheck shell=sh
# The start of every app's script. Its first argument is the user's environment, or is empty.

# An image may have no Bash. Where there is one, `module` and conda's scripts need it.
if [ -z "${BASH_VERSION:-}" ] && command -v bash >/dev/null; then
    exec bash "$0" "$@"
fi

# fail MESSAGE: ends the app with a cause for its log.
fail() {
    printf 'turno: %s\n' "$1" >&2
    exit 1
}

# require PROGRAM COMMAND: fails unless the program is there. The command installs it.
require() {
    command -v "$1" >/dev/null ||
        fail "$1 is not installed; choose an environment or an image that has it, or run '$2' in yours"
}

# find_environment NAME: prints the directory of an environment, given its path or conda's name for it.
find_environment() {
    if [ -f "$1/pyvenv.cfg" ] || [ -d "$1/conda-meta" ]; then
        (CDPATH='' cd -- "$1" && pwd)
    elif [ -f "$HOME/.conda/environments.txt" ]; then
        while IFS= read -r directory; do
            if [ "${directory##*/}" = "$1" ] && [ -d "$directory/conda-meta" ]; then
                printf '%s\n' "$directory"
                break
            fi
        done <"$HOME/.conda/environments.txt"
    fi
}

# activate: enters the user's environment, if one was chosen.
activate() {
    [ -n "$chosen_environment" ] || return 0
    TURNO_APP_ENVIRONMENT=$(find_environment "$chosen_environment")
    if [ -z "$TURNO_APP_ENVIRONMENT" ] && [ -d /.turno ]; then
        fail "$chosen_environment is no environment that the job can see; the sandbox and images need its directory, and the sandbox cannot have one below ~/.conda or another hidden directory of your home"
    fi
    [ -n "$TURNO_APP_ENVIRONMENT" ] ||
        fail "$chosen_environment is no environment that the job can see; give the directory of a virtual environment or a conda environment"

    PATH=$TURNO_APP_ENVIRONMENT/bin:$PATH
    unset PYTHONHOME VIRTUAL_ENV
    if [ -f "$TURNO_APP_ENVIRONMENT/pyvenv.cfg" ]; then
        export VIRTUAL_ENV="$TURNO_APP_ENVIRONMENT"
        return 0
    fi
    export CONDA_PREFIX="$TURNO_APP_ENVIRONMENT"
    export CONDA_DEFAULT_ENV="${TURNO_APP_ENVIRONMENT##*/}"
    for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
        # shellcheck disable=SC1090
        [ ! -f "$script" ] || . "$script"
    done
}

chosen_environment=$1
shift
export TURNO_APP_ENVIRONMENT=''
