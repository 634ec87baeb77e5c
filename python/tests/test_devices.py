"""Arrays of other libraries and on GPUs.

Stand-ins play CuPy on an OpenCL device, so these tests show that device arrays are solved with where they lie, which
is not CuPy's current device. They do not show that CUDA and CuPy work.
"""

import sys
from typing import Any
from unittest.mock import Mock

import numpy as np
import pytest
from problems import CG, chain, poisson, random, solves
from stand_ins import GPU, Cupy, DeviceArray, DeviceMatrix, DeviceOperator, OnlyCudaInterface

import krylith
from krylith import _native, _place


class OnlyDlpack:
    def __init__(self, array: Any) -> None:
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, **keywords: Any) -> Any:
        return self.array.__dlpack__(**keywords)


@pytest.fixture(scope="module")
def opencl() -> _native.Context:
    return _native.Context("opencl", None, None, None)


@pytest.fixture
def cupy(monkeypatch: pytest.MonkeyPatch, opencl: _native.Context) -> Cupy:
    stand_in = Cupy(opencl.stream)
    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    return stand_in


@pytest.fixture
def contexts(monkeypatch: pytest.MonkeyPatch, opencl: _native.Context) -> Mock:
    """Whatever context is asked for, it is the one on OpenCL, and it reaches the stand-ins."""
    asked = Mock(return_value=opencl)
    monkeypatch.setattr(_place, "_alone", asked)
    monkeypatch.setattr(_place, "require_reach", Mock())
    return asked


def test_host_dlpack_vectors() -> None:
    assert solves(poisson(), krylith.solve(poisson(), OnlyDlpack(random(64))), random(64))


def test_opencl_solves_numpy_arrays() -> None:
    x, report = krylith.solve(poisson(), random(64), options=CG, device="opencl", return_report=True)
    assert solves(poisson(), x, random(64)) and report.device == "opencl"


def test_device_arrays_are_lent_by_address(cupy: Cupy, contexts: Mock) -> None:
    A, b = poisson(), random(64)
    x = krylith.solve(DeviceMatrix(cupy, A), OnlyDlpack(DeviceArray(cupy, b)), options=CG)
    assert contexts.call_args.args[:2] == ("cuda", GPU) and solves(A, x.hidden(), b)
    with cupy.cuda.Device(GPU):
        x = krylith.solve(DeviceOperator(A), DeviceArray(cupy, b.astype(np.float32)), x0=b, method="cg")
    assert solves(A, x.hidden(), b, 1e-6)


def test_a_field_is_exchanged_on_its_device(cupy: Cupy, contexts: Mock) -> None:
    field = DeviceArray(cupy, np.array([0.0, 1.0, 2.0, 3.0, 0.0]))
    with cupy.cuda.Device(GPU):
        grid = krylith.Grid(3, ghosts=1, periodic=True, device="cuda")
    grid.exchange(field)
    assert contexts.call_args.args[:2] == ("cuda", GPU) and list(field.hidden()) == [3, 1, 2, 3, 1]


def test_the_cuda_array_interface_serves_for_b_x0_and_out(cupy: Cupy, contexts: Mock) -> None:
    A = poisson()
    b, x0, out = (OnlyCudaInterface(DeviceArray(cupy, values)) for values in (random(64), np.ones(64), np.zeros(64)))
    x = krylith.solve(A, b, x0, options=CG)
    assert contexts.call_args.args[:2] == ("cuda", GPU) and solves(A, x.hidden(), random(64))
    krylith.Solver(DeviceMatrix(cupy, A), options=CG).solve(b, out=out)
    assert solves(A, out.hidden.hidden(), random(64))


def test_an_operator_and_scipys_functions_work_on_the_device_of_b(cupy: Cupy, contexts: Mock) -> None:
    iterates = []
    x, info = krylith.cg(DeviceOperator(poisson()), DeviceArray(cupy, np.ones(64, int)), callback=iterates.append)
    assert contexts.call_args.args[:2] == ("cuda", GPU) and cupy.devices == [0]
    assert info == 0 and solves(poisson(), x.hidden(), np.ones(64), 1e-5) and len(iterates) > 1


@pytest.mark.usefixtures("contexts")
def test_a_sequence_stays_on_the_device(cupy: Cupy) -> None:
    b = random(64)
    solver = krylith.Solver(DeviceMatrix(cupy, poisson()), options=CG)
    out = DeviceArray(cupy, np.full(64, np.nan))
    for A in (2 * poisson(), 3 * poisson(), chain(64)):
        solver.update(DeviceMatrix(cupy, A))
        assert solver.solve(DeviceArray(cupy, b), out=out) is out and solves(A, out.hidden(), b)
    with pytest.raises(krylith.InvalidInputError, match="not finite"):
        solver.solve(DeviceArray(cupy, b * np.nan), out=out)
    assert solves(A, out.hidden(), b)
    assert (
        krylith.Preconditioner(DeviceMatrix(cupy, A), "jacobi")._matvec(DeviceArray(cupy, b)).hidden() == b / 2
    ).all()


def test_nothing_falls_back_to_the_cpu(cupy: Cupy, monkeypatch: pytest.MonkeyPatch) -> None:
    b = DeviceArray(cupy, random(64))
    b.device.id = 1000
    with pytest.raises(krylith.DeviceError):
        krylith.solve(poisson(), b)
    with pytest.raises(krylith.InvalidInputError, match="b is on CUDA device 1000, but the solver runs on cpu"):
        krylith.Solver(poisson()).solve(b)
    # The library refuses such an array too.
    b.device.id = GPU
    monkeypatch.setattr(_place, "require_reach", Mock())
    with pytest.raises(krylith.Error, match="(?i)device|GPU"):
        krylith.Solver(poisson()).solve(b)


def test_a_missing_cupy_is_named(cupy: Cupy, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(krylith.DeviceError, match="CuPy"):
        krylith.solve(poisson(), DeviceArray(cupy, random(64)))
