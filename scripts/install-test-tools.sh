#!/usr/bin/env bash
# Installs what the tests need beyond Rust: Debian packages, and Python packages in target/venv.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v micromamba >/dev/null; then
  echo "The tests need micromamba on the PATH; see https://mamba.readthedocs.io for how to install it." >&2
  exit 2
fi

packages=(
  cmake g++ gfortran libclang-dev make pkg-config valgrind
  libmpich-dev libopenmpi-dev mpich openmpi-bin
  clang-15 ocl-icd-libopencl1 oclgrind opencl-c-headers pocl-opencl-icd rocm-device-libs
  python3-dev python3-venv
  gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
)
missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})); then
  as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
fi

if ! cmp -s requirements-dev.txt target/venv/requirements.txt; then
  python3 -m venv target/venv
  target/venv/bin/pip install -q --no-compile --disable-pip-version-check -r requirements-dev.txt
  cp requirements-dev.txt target/venv/requirements.txt
fi
