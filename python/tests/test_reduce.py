"""Grid reductions in one process."""

import math
from typing import Any

import numpy as np
import pytest
from problems import random

import krylith


@pytest.mark.parametrize("order", ["C", "F"])
def test_owned_points_against_numpy(order: Any) -> None:
    u, w = np.array(random(6, 7, 5), order=order), np.abs(random(6, 7, 5)).round()
    inner, weights = u[1:-1, 2:-2].copy(), w[1:-1, 2:-2]
    u[0] = np.nan
    results = krylith.reduce(u, ["count", "sum", "minimum", "L2Norm"], ghosts=(1, 2, 0))
    assert results[:3] == (inner.size, math.fsum(inner.flat), inner.min())
    assert results[3] == pytest.approx(np.sqrt(np.mean(inner**2)))
    assert krylith.reduce(u, "mean", ghosts=(1, 2, 0), weights=w) == pytest.approx(np.average(inner, weights=weights))
    assert krylith.reduce(u[1:-1, 2:-2], "sum") == results[1]


def test_types() -> None:
    fields = {
        "mask": np.array([True, True]),
        "big": np.array([2**63, 1], np.uint64),
        "z": np.array([1j, 2], ">c8"),
        "dt": 0.5,
    }
    assert krylith.reduce(fields, "sum") == {"mask": 2, "big": 2**63 + 1, "z": 2 + 1j, "dt": 0.5}
    mean = krylith.reduce(np.array([-1, -2], np.int16), "mean", dtype=np.int8)
    assert mean == -1 and mean.dtype == np.int8


@pytest.mark.parametrize(
    ("values", "weights"),
    [([2**55 + 1], [1]), ([2**55 + 1, -3], [3, 2]), ([3, -1], [2**60 + 1, 2**55 + 3]), ([2**62 + 1, 5], [True, False])],
)
def test_weighted_sums_of_integers_are_exact(values, weights):
    total, count = krylith.reduce(values, ["sum", "count"], weights=weights)
    assert total.dtype == count.dtype == np.int64
    assert int(total) == sum(x * w for x, w in zip(values, weights, strict=True)) and int(count) == sum(weights)
    assert krylith.reduce([3], "sum", weights=[0.5]) == 1.5


def test_each_point_keeps_its_place() -> None:
    u = np.asfortranarray(random(4, 5))
    greatest, count = krylith.reduce(u, ("maximum", "count"), ghosts=np.array([1, 0]), elementwise=True)
    assert (greatest == u[1:-1]).all() and (count == 1).all() and count.dtype == np.int64
    assert krylith.reduce((u > 0)[::2], "sum") == (u > 0)[::2].sum()


@pytest.mark.parametrize(
    ("field", "statistic", "more", "words"),
    [
        ([200, 100], "sum", {"dtype": np.uint8}, "does not fit"),
        ([], "mean", {}, "no points"),
        ([1j], "maximum", {}, "complex"),
        ([1.0], "median", {}, "unknown reduction"),
        ([1.0], "sum", {"ghosts": 1}, "no room"),
        ([1.0], "sum", {"ghosts": -1}, "ghosts must be"),
        ([1.0], "sum", {"ghosts": (0, 0)}, "ghosts must be"),
        ([1.0], "sum", {"ghosts": 0.5}, "ghosts must be"),
        ([1.0], "sum", {"dtype": bool}, "bool is not supported"),
        ([1.0], "sum", {"weights": [1j]}, "must be real"),
        ([1.0], "sum", {"weights": [1, 2]}, "shape"),
        ([1.0], "sum", {"root": 1}, "no rank 1"),
        (["a"], "sum", {}, "not supported"),
    ],
)
def test_bad_input(field: Any, statistic: str, more: dict[str, Any], words: str) -> None:
    with pytest.raises(krylith.InvalidInputError, match=words):
        krylith.reduce(field, statistic, **more)
