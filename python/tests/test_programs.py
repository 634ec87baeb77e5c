"""Whole programs: under mpirun, SciPy's own tests, and the examples in the manual."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from short_of_memory import JOBS

TESTS = Path(__file__).parent
ROOT = TESTS.parents[1]
PAGES = [
    page for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))] if "```python\n" in page.read_text()
]


@pytest.mark.parametrize(("mpi", "ranks"), [("openmpi", 2), ("openmpi", 3), ("mpich", 3)])
def test_ranks_give_the_bits_of_one_and_fail_together(mpi: str, ranks: int, tmp_path: Path) -> None:
    # Debian has both side by side, and MPICH under another name than mpi4py's wheel is linked with.
    mpich = subprocess.check_output(["cc", "-print-file-name=libmpich.so.12"], text=True).strip()
    (tmp_path / "libmpi.so.12").symlink_to(mpich)
    library = {"openmpi": "libmpi.so.40", "mpich": "libmpi.so.12"}[mpi]
    environment = os.environ | {"MPI4PY_LIBMPI": library, "LD_LIBRARY_PATH": str(tmp_path)}
    job = ["timeout", "100", f"mpirun.{mpi}", "-n", str(ranks), sys.executable, "-m", "mpi4py", "on_ranks.py"]
    subprocess.run(job, check=True, cwd=TESTS, env=environment)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_run(page: Path, tmp_path: Path) -> None:
    blocks = re.findall(r"^```python\n(.*?)^```$", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], check=True, cwd=tmp_path, timeout=200)


def test_scipys_own_tests_pass_with_ours_put_in(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    command = [sys.executable, TESTS / "scipy_suite.py"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stdout + run.stderr
    with capsys.disabled():
        print("\n" + run.stdout[run.stdout.index("The tests of SciPy") :])


@pytest.mark.parametrize("job", JOBS)
def test_too_little_memory_is_an_exception(job: str) -> None:
    # Freed blocks go back to the system, so that the room is what the limit says.
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536", "OPENBLAS_NUM_THREADS": "1"}
    program = TESTS / "short_of_memory.py"
    subprocess.run([sys.executable, program, job], check=True, env=environment, timeout=600)
