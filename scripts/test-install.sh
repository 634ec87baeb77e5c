#!/usr/bin/env bash
# Installs the command, the Python package and the Rust library from the git URL of the last commit, as users do but
# without optimisation, and solves a system with each outside the checkout.
set -euo pipefail
url=file://$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
# The three share what they can of their dependencies.
export CARGO_TARGET_DIR=$scratch/target CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0

cargo install --quiet --debug --git "$url" --root command
command/bin/krylith solve poisson2d:10 --json | grep -E '"converged": ?true'
echo "cargo install --git ... ok"

cargo new --quiet --vcs none program
cat >program/src/main.rs <<'END'
fn main() -> krylith::Result<()> {
    let a = krylith::Matrix::from_triplets(&krylith::Context::default(), (2, 2), [(0, 0, 2.0), (1, 1, 4.0)])?;
    let solution = krylith::solve(&a, &a.vector_from(&[2.0, 2.0])?)?;
    assert_eq!(solution.x.as_slice()?, [1.0, 0.5]);
    Ok(())
}
END
(cd program && cargo add --quiet --git "$url" krylith && cargo run --quiet)
echo "cargo add --git ... ok"

python3 -m venv venv
MATURIN_PEP517_ARGS='--profile dev' venv/bin/pip install -q --no-compile --disable-pip-version-check "git+$url"
venv/bin/python - <<'END'
import krylith
import scipy.sparse

assert list(krylith.solve(scipy.sparse.diags_array([2.0, 4.0]), [2.0, 2.0])) == [1.0, 0.5]
END
echo "pip install git+ ... ok"
