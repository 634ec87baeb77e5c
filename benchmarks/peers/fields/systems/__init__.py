"""A system from each field. At scale 1, the best peer should take about a second on two cores."""

from ..problem import Generator
from .data import geostatistics, options, planning
from .flows import alloy, bubbles, mantle, wing
from .networks import pagerank, powerflow
from .physics import photonics, plasma, transistor
from .solids import frame, rubber, vessel
from .subsurface import biot, blackoil, darcy

FIELDS: dict[str, Generator] = {
    make.__name__: make
    for group in (
        (vessel, rubber, frame),
        (biot, darcy, blackoil),
        (mantle, bubbles, wing, alloy),
        (transistor, photonics, plasma),
        (powerflow, pagerank),
        (planning, options, geostatistics),
    )
    for make in group
}


def field_of(name: str) -> str:
    """A generator's docstring starts with its field and a colon."""
    return (FIELDS[name].__doc__ or "").partition(":")[0]
