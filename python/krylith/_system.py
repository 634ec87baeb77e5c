"""A matrix with all that a caller can give besides b: what solvers and preconditioners are built from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._arrays import Lent, as_array, as_columns, lend, on_host, scalar_type
from ._errors import require
from ._operators import Matrix, as_operand, gpu_holding, native_form
from ._options import checked_toml, merged
from ._place import Place, place_for


def _counts(given: Any, what: str) -> NDArray[np.uint32]:
    array = on_host(given)
    require(
        array.ndim == 1
        and (array.size == 0 or (array.dtype.kind in "biu" and 0 <= array.min() <= array.max() < 2**32)),
        f"{what} must be a 1-D array of integers that are not negative",
    )
    return array.astype(np.uint32)


def _points(given: Any) -> tuple[Lent, int]:
    array = on_host(given)
    require(array.ndim in (1, 2) and array.dtype.kind in "iuf", "coordinates must be real, with a row for each point")
    return np.require(array, np.float64, ["C", "A"]).ravel(), 1 if array.ndim == 1 else array.shape[1]


class System:
    """Its keywords are those of `Solver`. `vectors` are to be solved for, and so decide the type and the device too."""

    def __init__(
        self,
        A: Any,
        vectors: Sequence[Any] = (),
        /,
        *,
        M: Any = None,
        pc_matrix: Any = None,
        null_space: Any = None,
        near_null: Any = None,
        coordinates: Any = None,
        fields: Any = None,
        block_sizes: Any = None,
        dtype: DTypeLike | None = None,
        options: str | Mapping[str, Any] | None = None,
        device: str | None = None,
        threads: int | None = None,
        comm: Any = None,
        **keywords: Any,
    ) -> None:
        # A `Preconditioner` is applied without Python, if it has the solver's place and type.
        own: System | None = getattr(M, "_krylith_system", None)
        gpu = next((gpu for gpu in map(gpu_holding, (A, *vectors)) if gpu is not None), None)
        if own is not None and own.comm is comm and (device, threads, gpu) == (None, None, None):
            place = own.place
        else:
            device = device or ("cpu" if gpu is None else "cuda")
            place = place_for(device, gpu if device == "cuda" else None, threads, comm)
        self.place: Place = place
        self.comm: Any = comm

        with place.together():
            table = merged(options, keywords)
            block = getattr(A, "blocksize", (1, 1))
            if comm is None and block[0] == block[1] > 1 and coordinates is None:
                table.setdefault("block_size", block[0])
            self.inputs: dict[str, Any] = {"options": checked_toml(table)}
            A = as_operand(A, "A")
            M, pc_matrix = (x if x is None else as_operand(x, what) for x, what in ((M, "M"), (pc_matrix, "pc_matrix")))
            require(comm is not None or A.shape[0] == A.shape[1], f"A must be square, but has the shape {A.shape}")
            self.rows: int = A.shape[0]
            for what, other in (("M", M), ("pc_matrix", pc_matrix)):
                require(
                    other is None or other.shape[0] == self.rows,
                    f"{what} has the shape {getattr(other, 'shape', ())}, but A has {A.shape}",
                )
            scalar = scalar_type(A.dtype, *(as_array(vector).dtype for vector in vectors))
            if any(other is not None and np.dtype(other.dtype).kind == "c" for other in (M, pc_matrix)):
                scalar = scalar_type(scalar, np.complex64)
            scalar = scalar if dtype is None else scalar_type(dtype)
        self.dtype: np.dtype[Any] = place.common_type(scalar)

        self.a = native_form(place, self.dtype, A, "A")
        self.pc_matrix = None if pc_matrix is None else Matrix(place, self.dtype, pc_matrix, "pc_matrix")
        if own is not None and own.place is place and own.dtype == self.dtype:
            self.inputs["custom"] = M._handle
        else:
            self._custom = None if M is None else native_form(place, self.dtype, M, "M")
            self.inputs["custom"] = self._custom and self._custom.handle
        self.inputs["pc_matrix"] = self.pc_matrix and self.pc_matrix.handle

        with place.together():
            self.inputs["null_space"] = self._vectors(null_space, "null_space")
            self.inputs["near_null"] = self._vectors(near_null, "near_null")
            self.inputs["coordinates"] = None if coordinates is None else _points(coordinates)
            self.inputs["fields"] = None if fields is None else _counts(fields, "fields")
            self.inputs["block_sizes"] = None if block_sizes is None else _counts(block_sizes, "block_sizes")

    def _vectors(self, given: Any, what: str) -> tuple[Lent, int] | None:
        if given is None:
            return None
        array = as_array(given)
        self.place.require_reach(array, what)
        array, count = as_columns(array, self.rows, self.dtype, what)
        return lend(array), count

    def take_inputs(self) -> dict[str, Any]:
        """For the one set-up, after which nothing needs the caller's arrays."""
        inputs, self.inputs = self.inputs, {}
        return inputs
