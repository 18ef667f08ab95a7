"""How each way to exchange arrays spells tcopy's dtypes. A missing spelling is None."""

from typing import NamedTuple


class Spelling(NamedTuple):
    dlpack: tuple[int, int, int] | None  # code, bits and lanes
    buffer: str | None = None  # as in the struct module
    interface: str | None = None  # as in __cuda_array_interface__, less the byte order


SPELLINGS = {
    "bool": Spelling((6, 8, 1), "?", "b1"),
    "uint8": Spelling((1, 8, 1), "B", "u1"),
    "uint16": Spelling((1, 16, 1), "H", "u2"),
    "uint32": Spelling((1, 32, 1), "I", "u4"),
    "uint64": Spelling((1, 64, 1), "L", "u8"),
    "int8": Spelling((0, 8, 1), "b", "i1"),
    "int16": Spelling((0, 16, 1), "h", "i2"),
    "int32": Spelling((0, 32, 1), "i", "i4"),
    "int64": Spelling((0, 64, 1), "l", "i8"),
    "float16": Spelling((2, 16, 1), "e", "f2"),
    "bfloat16": Spelling((4, 16, 1)),
    "float32": Spelling((2, 32, 1), "f", "f4"),
    "float64": Spelling((2, 64, 1), "d", "f8"),
    "complex32": Spelling((5, 32, 1)),
    "complex64": Spelling((5, 64, 1), "Zf", "c8"),
    "complex128": Spelling((5, 128, 1), "Zd", "c16"),
    "float8_e4m3fn": Spelling((10, 8, 1)),
    "float8_e4m3fnuz": Spelling((11, 8, 1)),
    "float8_e5m2": Spelling((12, 8, 1)),
    "float8_e5m2fnuz": Spelling((13, 8, 1)),
    "float8_e8m0fnu": Spelling((14, 8, 1)),
    "float4_e2m1fn_x2": Spelling((17, 4, 2)),
    "qint8": Spelling(None),
    "quint8": Spelling(None),
    "qint32": Spelling(None),
    "bits8": Spelling(None),
    "bits16": Spelling(None),
    "bits1x8": Spelling(None),
    "bits2x4": Spelling(None),
    "bits4x2": Spelling(None),
}

BY_DLPACK = {spelling.dlpack: name for name, spelling in SPELLINGS.items()}
BY_INTERFACE = {spelling.interface: name for name, spelling in SPELLINGS.items()}

# DLPack's device types.
DL_CPU, DL_CUDA, DL_CUDA_HOST, DL_CUDA_MANAGED = 1, 2, 3, 13
# Its flags.
DL_READ_ONLY, DL_PADDED = 1, 4
# JAX counts single float4 values, and PyTorch pairs of them.
DL_FLOAT4, DL_FLOAT4_PAIR = (17, 4, 1), (17, 4, 2)
