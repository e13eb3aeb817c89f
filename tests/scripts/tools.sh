# shellcheck shell=bash
# Installs outside programs for tests/run and .ci/run, which source this from the repository's root.

python_tools=$PWD/target/python-tools

as_root() {
  if ((EUID == 0)); then PATH=$PATH:/usr/sbin:/sbin "$@"; else sudo "$@"; fi
}

# install_packages NAME...: those of Debian's packages that are missing.
install_packages() {
  local name missing=()
  for name; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# install_venv FOLDER REQUIREMENTS
install_venv() {
  install_packages python3-venv python3-dev
  [[ -x $1/bin/pip ]] || /usr/bin/python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$2"
}

install_python_tools() {
  install_venv "$python_tools" tests/scripts/requirements.txt
}

# install_from_conda_forge FOLDER PACKAGE...: does nothing if an earlier call put the same packages there.
install_from_conda_forge() {
  local record=$1/.packages
  [[ ! -f $record || $(<"$record") != "${*:2}" ]] || return 0
  command -v micromamba >/dev/null || { echo "install micromamba, to fetch ${*:2} from conda-forge" >&2; return 1; }
  micromamba create --yes --quiet --prefix "$1" --channel conda-forge "${@:2}" >/dev/null
  echo "${*:2}" >"$record"
}

# without_services COMMAND...: the packages that it installs start no server. The tests start their own, on loopback.
without_services() {
  local gate=/usr/sbin/policy-rc.d status=0
  if [[ -e $gate ]]; then "$@"; return; fi
  printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin "$gate"
  "$@" || status=$?
  as_root rm "$gate"
  return "$status"
}
