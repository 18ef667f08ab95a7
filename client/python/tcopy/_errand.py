"""Errand."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

_Result = TypeVar("_Result")


class Errand(threading.Thread, Generic[_Result]):
    """A call that may never return, on a thread of its own."""

    def __init__(self, function: Callable[[], _Result]) -> None:
        super().__init__(name="tcopy.distributed", daemon=True)
        self._function = function
        self.result: _Result | None = None
        self.error: Exception | None = None
        self.start()

    def run(self) -> None:
        try:
            self.result = self._function()
        except Exception as error:
            self.error = error

    def ends_within(self, seconds: float) -> bool:
        """It raises what the call has."""
        self.join(seconds)
        has_ended = not self.is_alive()
        if self.error:
            raise self.error
        return has_ended

    def finish(self) -> _Result | None:
        self.ends_within(threading.TIMEOUT_MAX)
        return self.result
