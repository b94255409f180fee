"""Ctrl-C and SIGTERM, taken at moments when the run can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self


class Abandoned(KeyboardInterrupt):
    """A signal cut short some work that can be done again."""


class Interruption:
    """Notes signals while it is entered.

    `accelerate launch` kills its child five seconds after a signal, and a step on a CPU can take longer. So a process
    that works `alone` drops the work in hand. Several processes finish it, since they must agree on where to stop.
    """

    def __init__(self, alone: bool) -> None:
        self.alone, self.signalled, self._abandonable = alone, False, False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, *_: object) -> None:
        self.signalled = True
        if self._abandonable:
            self._abandonable = False
            raise Abandoned

    @contextmanager
    def abandonable(self) -> Iterator[None]:
        """Mark work that changes nothing that is saved. A signal raises `Abandoned` from it."""
        try:
            self._abandonable = self.alone
            if self.signalled:
                self._note()
            yield
        finally:
            self._abandonable = False
