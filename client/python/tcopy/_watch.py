"""Watch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from ._arguments import to_milliseconds, to_text, to_version
from ._bundle import Bundle

if TYPE_CHECKING:
    from ._client import Client


class Watch:
    """A name's versions, for `for` or `async for`, from `Client.watch`.

    It holds no Bundle, and has nothing to close. After an error it can be asked again.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        timeout: float | None,
        writable: bool,
        newer_than: int | None,
    ) -> None:
        to_milliseconds(timeout, "timeout")
        self._client, self._name = client, to_text(name, "name")
        self._timeout, self._writable = timeout, writable
        self._version = to_version(newer_than, "newer_than")

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Bundle:
        bundle = self._client.open(
            self._name, writable=self._writable, newer_than=self._version, timeout=self._timeout
        )
        self._version = bundle.version
        return bundle

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Bundle:
        bundle = await self._client.open_async(
            self._name, writable=self._writable, newer_than=self._version, timeout=self._timeout
        )
        self._version = bundle.version
        return bundle

    def __repr__(self) -> str:
        return f"<tcopy.Watch {self._name!r} after version {self._version or 0}>"
