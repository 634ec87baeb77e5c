"""Solvers, preconditioners and reports among Python's tools: operators, pickles, copies and notebooks."""

import copy
import dataclasses
import pickle
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from problems import CG, cavity, poisson, random, solves, unsymmetric

import krylith

COPIES = [copy.copy, copy.deepcopy, lambda original: pickle.loads(pickle.dumps(original))]


@pytest.mark.parametrize("make", [krylith.Solver, krylith.factorize])
def test_a_solver_is_the_inverse_as_an_operator(make):
    A, b = unsymmetric(), random(64, 2, dtype=complex)
    inverse = make(A)
    assert sla.aslinearoperator(inverse) is inverse and inverse.shape == (64, 64)
    assert solves(A, inverse @ b, b) and solves(A.T, inverse.H @ b[:, 0], b[:, 0]) and solves(A.T, inverse.T @ b, b)
    assert sla.gmres(A, b[:, 0].real, M=inverse, restart=2, maxiter=1)[1] == 0
    lowest = sla.eigsh(poisson(), 1, sigma=0, OPinv=make(poisson()), return_eigenvectors=False)
    np.testing.assert_allclose(lowest, 4 - 4 * np.cos(np.pi / 9))


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_copy_has_the_present_matrices_and_settings_and_is_independent(duplicate):
    A, b, pc = poisson(), random(64), {"kind": "chebyshev", "chebyshev": {"degree": 2}}
    solver = krylith.Solver(A, pc_matrix=A, method="cg", pc=pc, dtype=np.complex64)
    solver.update(2 * A, pc_matrix=A + sp.eye_array(64), reuse="rebuild")
    solver.set_tolerances(1e-2)
    solver.label = "pressure"
    A.data[:] = 0
    pc["chebyshev"]["degree"] = 5
    twin = duplicate(solver)
    x = solver.solve(b)
    assert twin.label == "pressure" and twin.solve(b).tobytes() == x.tobytes()
    assert twin.report.options == solver.report.options
    twin.update(poisson())
    twin.set_tolerances(1e-5)
    assert (solver.solve(b) == x).all() and (duplicate(solver).solve(b) == x).all()


@pytest.mark.parametrize("duplicate", COPIES)
def test_further_inputs_are_copied_as_they_were_given(duplicate):
    curl_curl, gradient, xyz = cavity(4)
    M, null = sp.eye_array(64, format="csr") / 4, np.ones(64)
    floating = poisson() - sp.diags_array(poisson().sum(axis=1))
    solvers = [
        krylith.Solver(curl_curl, pc="ams", gradient=gradient, coordinates=xyz),
        krylith.Solver(floating, M=M, null_space=null, project_rhs=True, method="cg"),
        krylith.Solver(sla.aslinearoperator(poisson()), M=krylith.Preconditioner(poisson(), "ic0"), method="cg"),
        krylith.Solver(sp.bsr_array(poisson(), blocksize=(2, 2)), method="cg", pc="pbjacobi"),
        krylith.Solver(poisson(), options=CG, device="opencl"),
    ]
    for array in (gradient.data, xyz, M.data, null):
        array[:] = 0
    for solver in solvers:
        twin, b = duplicate(solver), random(solver.shape[0])
        assert (twin.solve(b) == solver.solve(b)).all() and twin.report.device == solver.report.device


@pytest.mark.parametrize("duplicate", COPIES)
def test_preconditioners_and_factors_are_copied(duplicate):
    A, b = unsymmetric(), random(64)
    A.data[1] = 0
    M = krylith.Preconditioner(A, "ilu0")
    M.refresh(2 * A)
    twin = duplicate(M)
    assert (twin @ b == M @ b).all()
    twin.refresh(A)
    assert (twin @ b == 2 * (M @ b)).all()
    factors = krylith.factorize(A)
    assert duplicate(factors).slogdet() == factors.slogdet()


def test_a_report_is_a_table_in_which_text_stays_text():
    report = krylith.solve(poisson(), random(64), options=CG, return_report=True)[1]
    table = ElementTree.fromstring(report._repr_html_())
    assert f"after {report.iterations} iterations" in table.find(".//th").text
    assert len(table.find(".//polyline").get("points").split()) == report.iterations + 1
    text = "<script>alert('&')</script>"
    odd = dataclasses.replace(report, _summary=f"{text}\n  note      {text}\n{text}", options=text, history=np.zeros(9))
    table = ElementTree.fromstring(odd._repr_html_())
    assert table.find(".//script") is None and "".join(table.itertext()).count(text) == 4
