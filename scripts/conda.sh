# Sourced by the test scripts. `conda_environment FOLDER PACKAGE...` puts conda-forge's packages there, unless they are.
conda_environment() {
  local folder=$1
  shift
  [[ $(cat "$folder/packages.txt" 2>/dev/null) != "$*" ]] || return 0
  micromamba create --quiet --yes --no-pyc --override-channels --channel conda-forge --prefix "$folder" "$@" >/dev/null
  echo "$*" >"$folder/packages.txt"
}
