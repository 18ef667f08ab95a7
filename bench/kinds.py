"""The kinds of copy that are measured. Each is a view of a dense source, of any size."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

Shape = tuple[int, ...]


class Form(NamedTuple):
    """Given a count of elements and a way to round sizes, the source's shape; and the view."""

    shape: Callable[[int, Callable[[int], int]], Shape]
    view: Callable[[torch.Tensor], torch.Tensor]


def _square(count: int, size: Callable[[int], int]) -> Shape:
    side = 1 << count.bit_length() // 2
    return size(side), size(count // side)


def _batch(*sizes: int) -> Callable[[int, Callable[[int], int]], Shape]:
    """As many samples as make up the count. A size of 3 is the colours, and stays."""
    return lambda count, size: (
        max(count // math.prod(sizes), 1),
        *(n if n == 3 else size(n) for n in sizes),
    )


DENSE = Form(lambda count, size: (size(count),), lambda x: x)
TRANSPOSE = Form(_square, lambda x: x.t())
TO_NHWC = Form(_batch(64, 64, 64), lambda x: x.permute(0, 2, 3, 1))
TO_NCHW = Form(_batch(64, 64, 64), lambda x: x.permute(0, 3, 1, 2))
IMAGES = Form(_batch(512, 512, 3), lambda x: x.permute(0, 3, 1, 2))
SECONDS = Form(lambda count, size: (2 * size(count),), lambda x: x[::2])
ROWS = Form(_square, lambda x: x[0].expand(x.shape))
HEADS = Form(_batch(1024, 16, 64), lambda x: x.permute(0, 2, 1, 3))


class Kind(NamedTuple):
    title: str
    form: Form
    source: torch.dtype
    destination: torch.dtype


F16, F32, F64, BF16 = torch.float16, torch.float32, torch.float64, torch.bfloat16
E4M3, U8 = torch.float8_e4m3fn, torch.uint8

KINDS = [
    Kind("Dense float32", DENSE, F32, F32),
    Kind("Transpose uint8", TRANSPOSE, U8, U8),
    Kind("Transpose float16", TRANSPOSE, F16, F16),
    Kind("Transpose float32", TRANSPOSE, F32, F32),
    Kind("Transpose float64", TRANSPOSE, F64, F64),
    Kind("Transpose float32 to bfloat16", TRANSPOSE, F32, BF16),
    Kind("NCHW to NHWC", TO_NHWC, F32, F32),
    Kind("NHWC to NCHW", TO_NCHW, F32, F32),
    Kind("HWC uint8 to CHW float32", IMAGES, U8, F32),
    Kind("Attention heads", HEADS, F16, F16),
    Kind("float32 to float16", DENSE, F32, F16),
    Kind("float32 to bfloat16", DENSE, F32, BF16),
    Kind("bfloat16 to float32", DENSE, BF16, F32),
    Kind("int64 to float32", DENSE, torch.int64, F32),
    Kind("float32 to e4m3fn", DENSE, F32, E4M3),
    Kind("bfloat16 to e4m3fn", DENSE, BF16, E4M3),
    Kind("e4m3fn to bfloat16", DENSE, E4M3, BF16),
    Kind("Every second element", SECONDS, F32, F32),
    Kind("Row broadcast", ROWS, F32, F32),
]
