"""The ghost exchange in one process."""

import numpy as np
import pytest
from problems import random

import krylith


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float32, ">f8", np.complex128])
@pytest.mark.parametrize("order", ["C", "F"])
def test_periodic_ghosts_are_filled_and_the_others_kept(order, dtype):
    grid = krylith.Grid((2, 5, 4), ghosts=(3, 1, 1), periodic=(True, False, True))
    whole = np.round(2 * random(2, 5, 4)).astype(dtype)
    u = np.ones(grid.local_shape, dtype, order)
    u[grid.interior] = whole[grid.owned]
    grid.exchange(u)
    wrapped = np.pad(whole, [(3, 3), (0, 0), (1, 1)], "wrap")
    np.testing.assert_array_equal(u, np.pad(wrapped, [(0, 0), (1, 1), (0, 0)], constant_values=1))


def test_several_fields_may_be_views_of_one_array():
    velocity = np.zeros((4, 2))
    velocity[1:3] = [[1, 2], [3, 4]]
    krylith.Grid(2, ghosts=1, periodic=True).exchange(*velocity.T)
    assert velocity.tolist() == [[3, 4], [1, 2], [3, 4], [1, 2]]


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"shape": ()}, "at least one dimension"),
        ({"shape": 2.5}, "shape must be"),
        ({"shape": (2**40, 2**40)}, "limit"),
        ({"ghosts": -1}, "ghosts must be"),
        ({"ghosts": (1, 1, 1)}, "3 ghost widths"),
        ({"periodic": "yes"}, "periodic must be"),
        ({"ranks": 2}, "cannot give 1 boxes"),
        ({"owned": [slice(0, 4, 2), slice(None)]}, "without a step"),
        ({"owned": [range(3), range(4)]}, "cover 12"),
    ],
)
def test_bad_grids(choices, words):
    with pytest.raises(krylith.InvalidInputError, match=words):
        krylith.Grid(**{"shape": (4, 4)} | choices)


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ([0.0] * 4, "must be an array"),
        (np.zeros(2), "has the shape"),
        (np.broadcast_to(0.0, 4), "writable"),
        (np.zeros(4, object), "not supported"),
    ],
)
def test_bad_fields(field, words):
    with pytest.raises(krylith.InvalidInputError, match=words):
        krylith.Grid(2, ghosts=1).exchange(field)
