"""Set-ups that wait for their derivatives' solves, in a compiled program that can hold numbers but no objects."""

import itertools
import threading

from ._solver import Solver

NO_TICKET = -1


class SetUps:
    """Solvers by ticket. Nothing says when a program is done with a ticket, so a solver may be gone when asked for.

    One that has been fetched is dropped at the next set-up. Of the others, the latest `capacity` stay.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._tickets = itertools.count()
        self._waiting: dict[int, Solver] = {}
        self._fetched: dict[int, Solver] = {}

    def keep(self, solver: Solver) -> int:
        """Returns a ticket that fits in 32 bits."""
        with self._lock:
            ticket = next(self._tickets) % 2**31
            self._waiting[ticket] = solver
            if len(self._waiting) > self._capacity:
                del self._waiting[next(iter(self._waiting))]
            return ticket

    def fetch(self, ticket: int) -> Solver | None:
        with self._lock:
            if ticket in self._waiting:
                self._fetched[ticket] = self._waiting.pop(ticket)
            return self._fetched.get(ticket)

    def drop_fetched(self) -> None:
        with self._lock:
            self._fetched.clear()
