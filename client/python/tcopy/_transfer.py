"""One rank's side of a transfer, with PyTorch's tensors for what goes between the ranks.

tcopy.h describes the steps. Each list has an item to spare, since an empty tensor has no address.
"""

from __future__ import annotations

import collections
import ctypes
from typing import Any, NamedTuple

import torch

from . import _core
from ._arguments import Policy
from ._client import Client
from ._lane import Lane
from ._peers import Peers, new_bytes

DIGEST_BYTES = 16
_PIECES_IN_FLIGHT = 2


class Placement(NamedTuple):
    """How a receiver keeps what arrives."""

    device: str | None
    mode: int
    policy: Policy


class _GpuBytes(NamedTuple):
    address: int
    n_bytes: int

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = self.address, False
        return {"version": 2, "shape": (self.n_bytes,), "typestr": "|u1", "data": data}


def _view(address: int, n_bytes: int, device: str) -> torch.Tensor:
    if device == "cpu":
        return torch.frombuffer((ctypes.c_char * n_bytes).from_address(address), dtype=torch.uint8)
    return torch.as_tensor(_GpuBytes(address, n_bytes), device=device)


def _new_buffer(n_bytes: int, device: str) -> torch.Tensor:
    buffer = torch.empty(n_bytes, dtype=torch.uint8, device=device)
    if buffer.is_cuda:  # the memory's last user may still be queued
        torch.cuda.current_stream(device).synchronize()
    return buffer


class Transfer:
    """It holds its memory until it is dropped."""

    def __init__(self, transfer: _core.Transfer) -> None:
        self._transfer = transfer
        described = _core.transfer_describe(transfer)
        self.version, self.n_parts, self.device, self.description, self.doubts = described
        self.n_moved_bytes = 0

    @classmethod
    def offer(cls, client: Client, name: str) -> Transfer:
        return cls(_core.transfer_offer(client._core, name))

    @classmethod
    def accept(
        cls, client: Client, name: str, description: torch.Tensor, placement: Placement
    ) -> Transfer:
        gpu = f"cuda:{torch.cuda.current_device()}" if torch.cuda.is_initialized() else None
        device, mode, policy = placement
        arrived = description.data_ptr(), description.numel()
        return cls(_core.transfer_accept(client._core, name, *arrived, device, gpu, mode, policy))

    def digest(self, doubts: torch.Tensor, digests: torch.Tensor) -> None:
        _core.transfer_digest(self._transfer, doubts.data_ptr(), digests.data_ptr())

    def prepare(self, digests: torch.Tensor) -> torch.Tensor:
        marks = new_bytes(self.n_parts + 1)
        _core.transfer_prepare(self._transfer, digests.data_ptr(), marks.data_ptr())
        return marks

    def cut(self, marks: torch.Tensor, max_piece_bytes: int) -> int:
        return _core.transfer_cut(self._transfer, marks.data_ptr(), max_piece_bytes)

    def move(self, n_pieces: int, peers: Peers, lane: Lane, source: int) -> None:
        """Send or receive the pieces. One piece travels while the next is made ready."""
        is_source = peers.rank == source
        flying: collections.deque[tuple[int, torch.Tensor | None]] = collections.deque()
        spare: list[torch.Tensor] = []

        def land() -> None:
            peers.finish(lane)
            piece, buffer = flying.popleft()
            if buffer is not None:
                if not is_source:
                    _core.transfer_stage(self._transfer, piece, lane.device, buffer.data_ptr())
                spare.append(buffer)
            peers.keep_pace(lane, source)

        for piece in range(n_pieces):
            if len(flying) == _PIECES_IN_FLIGHT:
                land()
            address, n_bytes = _core.transfer_locate(self._transfer, piece, lane.device)
            buffer = None
            if not address:
                buffer = spare.pop() if spare else None
                if buffer is None or buffer.numel() < n_bytes:
                    del buffer
                    buffer = _new_buffer(n_bytes, lane.device)
                address = buffer.data_ptr()
                if is_source:
                    _core.transfer_stage(self._transfer, piece, lane.device, address)
            tensor = _view(address, n_bytes, lane.device)
            lane.start_broadcast(tensor, source, owner=(self._transfer, buffer))
            flying.append((piece, buffer))
            self.n_moved_bytes += n_bytes
        while flying:
            land()

    def assemble(self) -> None:
        _core.transfer_assemble(self._transfer)

    def publish(self) -> int:
        return _core.transfer_publish(self._transfer)

    def close(self) -> None:
        del self._transfer
