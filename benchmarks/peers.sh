# Sets `peers` to a conda environment with PETSc: KRYLITH_PEERS, or else one that it installs under `root`.
peers=${KRYLITH_PEERS:-$root/target/peers}

if [[ -z ${KRYLITH_PEERS:-} && ! -e $peers/installed ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "$0: install micromamba, or name a conda environment in KRYLITH_PEERS" >&2
    exit 2
  fi
  packages=(python=3.11 'petsc=3.26=real*' petsc4py scipy openmpi)
  [[ $(uname -m) != x86_64 ]] || packages+=(mkl)
  micromamba create --yes --prefix "$peers" --channel conda-forge "${packages[@]}"
  touch "$peers/installed"
fi
