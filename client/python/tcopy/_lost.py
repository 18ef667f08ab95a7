"""What arrives in place of something that could not be delivered. Every use raises the cause."""

from typing import Any, NoReturn

from ._bundle import Bundle
from ._client import Client
from ._errors import Error
from ._tensor import Tensor


class Lost:
    """It has none of the fields of what it stands for, so each method ends in `__getattr__`."""

    def __init__(self, kind: type[Error], cause: str) -> None:
        self._failure = kind, cause

    def _fail(self, *arguments: Any, **options: Any) -> NoReturn:
        kind, cause = self._failure
        raise kind(f"this was lost on its way from another process: {cause}")

    def __getattr__(self, name: str) -> NoReturn:
        self._fail()

    def __repr__(self) -> str:
        return f"<tcopy.{type(self).__name__}: {self._failure[1]}>"


class LostTensor(Lost, Tensor):
    """It stands for a PyTorch tensor too."""

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = Lost._fail
    __truediv__ = __rtruediv__ = __matmul__ = __rmatmul__ = __pow__ = __neg__ = Lost._fail

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        given = [*args, *(kwargs or {}).values()]
        for each in given:
            for value in each if isinstance(each, list | tuple) else [each]:
                if isinstance(value, cls):
                    value._fail()
        return NotImplemented

    @property
    def _id(self) -> int:
        self._fail()


class LostBundle(Lost, Bundle):
    pass


class LostClient(Lost, Client):
    pass
