"""What `tensor[index]` selects."""

import operator
from typing import Any

from ._arguments import wrong_type
from ._errors import BadIndex, InvalidArgument, WrongType

_Dims = tuple[int, ...]


def _expand(index: Any, rank: int) -> list[Any]:
    """Gives each dimension a part of its own."""
    parts = list(index) if isinstance(index, tuple) else [index]
    ellipses = [i for i, part in enumerate(parts) if part is Ellipsis]
    n_taken = sum(part is not None for part in parts) - len(ellipses)
    if len(ellipses) > 1:
        raise BadIndex("an index can have only one ellipsis")
    if n_taken > rank:
        raise BadIndex(f"{n_taken} indices are too many for a tensor of rank {rank}")

    at = ellipses[0] if ellipses else len(parts)
    parts[at : at + 1] = [slice(None)] * (rank - n_taken)
    return parts


def _position(part: Any, size: int) -> int:
    # To the frameworks these select by mask or by list, though PyTorch's pass for integers.
    is_mask = isinstance(part, bool) or "bool" in str(getattr(part, "dtype", ""))
    try:
        position = None if is_mask or getattr(part, "ndim", 0) > 0 else operator.index(part)
    except TypeError:
        position = None
    if position is None:
        raise wrong_type("an index", "an integer, a slice, None or ..., which make a view", part)
    if not -size <= position < size:
        raise BadIndex(f"the index {position} is outside a dimension of size {size}")
    return position % size


def _take(part: slice, size: int) -> range:
    try:
        if part.step is not None and operator.index(part.step) <= 0:
            raise InvalidArgument(f"a slice's step must be positive, not {part.step}")
        return range(size)[part]
    except TypeError:
        raise WrongType(f"a slice must be made of integers and None, unlike {part}") from None


def select(shape: _Dims, strides: _Dims, index: Any) -> tuple[_Dims, _Dims, int]:
    """Gives the view's shape, strides and offset."""
    dimensions = iter(zip(shape, strides, strict=True))
    new_shape, new_strides, offset = [], [], 0
    for part in _expand(index, len(shape)):
        size, stride = (1, 1) if part is None else next(dimensions)
        if part is not None and not isinstance(part, slice):
            offset += _position(part, size) * stride
            continue

        taken = _take(part or slice(None), size)
        offset += taken.start * stride
        new_shape.append(len(taken))
        new_strides.append(stride * taken.step if len(taken) > 1 else stride)
    return tuple(new_shape), tuple(new_strides), 0 if 0 in new_shape else offset
