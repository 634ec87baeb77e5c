"""Runs PETSc under mpirun: FILE product|preconditioner|solve OPTIONS [NAME=FILE.npy ...]. Prints JSON.

coordinates  a row for each node, for rigid-body modes
modes        orthonormal near-null vectors, a row for each
labels       the field of each unknown, for a field split
out          where the solution goes
"""

import json
import sys
from typing import Any

import numpy as np
import petsc4py

from .timing import median_seconds, seconds


def main(
    path: str, job: str, options: str, coordinates: str = "", modes: str = "", labels: str = "", out: str = ""
) -> None:
    petsc4py.init(["petsc", *options.split()])
    from petsc4py import PETSc

    file, barrier = PETSc.Viewer().createBinary(path), PETSc.COMM_WORLD.barrier
    a = PETSc.Mat().create()
    a.setFromOptions()
    a.load(file)
    x, b = a.createVecs()
    b.load(file)
    first, end = x.getOwnershipRange()

    def spread(whole: Any) -> Any:
        vector = x.duplicate()
        vector.setArray(whole[first:end])
        return vector

    if coordinates:
        a.setNearNullSpace(PETSc.NullSpace().createRigidBody(spread(np.load(coordinates).ravel())))
    if modes:
        a.setNearNullSpace(PETSc.NullSpace().create(vectors=[spread(mode) for mode in np.load(modes)]))
    solver = PETSc.KSP().create()
    solver.setOperators(a)
    solver.setFromOptions()
    if labels:
        fields = np.load(labels)
        for label in np.unique(fields):
            rows = first + np.flatnonzero(fields[first:end] == label)
            solver.getPC().setFieldSplitIS((str(label), PETSc.IS().createGeneral(rows.astype(PETSc.IntType))))
    report: dict[str, object] = {"version": ".".join(map(str, PETSc.Sys.getVersion()))}
    if job == "product":
        report["seconds"] = median_seconds(lambda: a.mult(b, x), barrier)
    elif job == "preconditioner":
        solver.setUp()
        preconditioner = solver.getPC()
        report["seconds"] = median_seconds(lambda: preconditioner.apply(b, x), barrier)
    else:
        report["seconds"] = seconds(lambda: solver.solve(b, x), barrier)
        report["iterations"] = solver.getIterationNumber()
        report["residual"] = (a * x - b).norm() / b.norm()
    if out:
        gather, solution = PETSc.Scatter.toZero(x)
        gather.scatter(x, solution)
        if PETSc.COMM_WORLD.rank == 0:
            np.save(out, solution.array)
    PETSc.Sys.Print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:4], **dict(word.split("=", 1) for word in sys.argv[4:]))
