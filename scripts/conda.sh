# Sourced by the test scripts. `conda_environment FOLDER PACKAGE...` puts conda-forge's packages there, unless they are.
conda_environment() {
  local folder=$1
  shift
  [[ $(cat "$folder/packages.txt" 2>/dev/null) != "$*" ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "$0 needs micromamba on the PATH, to install from conda-forge: $*" >&2
    echo "It is one program; see https://mamba.readthedocs.io for how to install it." >&2
    exit 2
  fi
  # What an interrupted installation left would be refused.
  rm -rf "$folder"
  micromamba create --quiet --yes --no-pyc --override-channels --channel conda-forge --prefix "$folder" "$@" >/dev/null
  echo "$*" >"$folder/packages.txt"
}
