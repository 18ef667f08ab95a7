/* Dtypes under NumPy's codes. */
#include <string.h>

#include "client/formats/npy.h"

static const char *const codes[DTYPE_END] = {
	[DTYPE_BOOL] = "b1",      [DTYPE_UINT8] = "u1",       [DTYPE_UINT16] = "u2",
	[DTYPE_UINT32] = "u4",    [DTYPE_UINT64] = "u8",      [DTYPE_INT8] = "i1",
	[DTYPE_INT16] = "i2",     [DTYPE_INT32] = "i4",       [DTYPE_INT64] = "i8",
	[DTYPE_FLOAT16] = "f2",   [DTYPE_FLOAT32] = "f4",     [DTYPE_FLOAT64] = "f8",
	[DTYPE_COMPLEX64] = "c8", [DTYPE_COMPLEX128] = "c16",
};

const char *npy_dtype_code(enum dtype dtype)
{
	return codes[dtype];
}

enum dtype npy_dtype_from_code(const char *code)
{
	return format_find_dtype(codes, strcmp(code, "?") == 0 ? codes[DTYPE_BOOL] : code);
}
