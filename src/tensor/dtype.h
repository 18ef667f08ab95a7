/* The element types. The CUDA kernels include this too, so it is valid C++. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* X(ID, number in the protocol and the public header, PyTorch's name, bytes, kind) */
#define DTYPES(X)                                           \
	X(BOOL, 1, "bool", 1, BOOL)                         \
	X(UINT8, 2, "uint8", 1, UNSIGNED)                   \
	X(UINT16, 3, "uint16", 2, UNSIGNED)                 \
	X(UINT32, 4, "uint32", 4, UNSIGNED)                 \
	X(UINT64, 5, "uint64", 8, UNSIGNED)                 \
	X(INT8, 6, "int8", 1, SIGNED)                       \
	X(INT16, 7, "int16", 2, SIGNED)                     \
	X(INT32, 8, "int32", 4, SIGNED)                     \
	X(INT64, 9, "int64", 8, SIGNED)                     \
	X(FLOAT16, 10, "float16", 2, FLOAT)                 \
	X(BFLOAT16, 11, "bfloat16", 2, FLOAT)               \
	X(FLOAT32, 12, "float32", 4, FLOAT)                 \
	X(FLOAT64, 13, "float64", 8, FLOAT)                 \
	X(COMPLEX32, 14, "complex32", 4, COMPLEX)           \
	X(COMPLEX64, 15, "complex64", 8, COMPLEX)           \
	X(COMPLEX128, 16, "complex128", 16, COMPLEX)        \
	X(FLOAT8_E4M3FN, 17, "float8_e4m3fn", 1, FLOAT)     \
	X(FLOAT8_E5M2, 18, "float8_e5m2", 1, FLOAT)         \
	X(FLOAT8_E4M3FNUZ, 19, "float8_e4m3fnuz", 1, FLOAT) \
	X(FLOAT8_E5M2FNUZ, 20, "float8_e5m2fnuz", 1, FLOAT) \
	X(FLOAT8_E8M0FNU, 21, "float8_e8m0fnu", 1, FLOAT)   \
	X(QINT8, 22, "qint8", 1, OPAQUE)                    \
	X(QUINT8, 23, "quint8", 1, OPAQUE)                  \
	X(QINT32, 24, "qint32", 4, OPAQUE)                  \
	X(BITS8, 25, "bits8", 1, OPAQUE)                    \
	X(BITS16, 26, "bits16", 2, OPAQUE)                  \
	X(BITS1X8, 27, "bits1x8", 1, OPAQUE)                \
	X(BITS2X4, 28, "bits2x4", 1, OPAQUE)                \
	X(BITS4X2, 29, "bits4x2", 1, OPAQUE)                \
	X(FLOAT4_E2M1FN_X2, 30, "float4_e2m1fn_x2", 1, OPAQUE)

enum dtype {
	DTYPE_NONE,
#define X(id, number, name, size, kind) DTYPE_##id = (number),
	DTYPES(X)
#undef X
	DTYPE_END
};

enum dtype_kind {
	DTYPE_KIND_BOOL,
	DTYPE_KIND_UNSIGNED,
	DTYPE_KIND_SIGNED,
	DTYPE_KIND_FLOAT,
	DTYPE_KIND_COMPLEX,
	DTYPE_KIND_OPAQUE, /* copies only to itself */
};

struct error;

/* For a number from outside. The functions below take valid dtypes only. */
int dtype_from_number(int64_t number, enum dtype *dtype, struct error *error);
/* Takes any letter case, a "torch." in front, and PyTorch's aliases such as "half". */
int dtype_from_name(const char *name, enum dtype *dtype, struct error *error);

const char *dtype_name(enum dtype dtype);
enum dtype_kind dtype_kind(enum dtype dtype);
bool dtype_converts(enum dtype to, enum dtype from);

extern const uint8_t dtype_sizes[DTYPE_END];

static inline int64_t dtype_size(enum dtype dtype)
{
	return dtype_sizes[dtype];
}
