/* Dtypes under NumPy's codes. */
#include <string.h>

#include "client/files/npy.h"

static const char *const codes[DTYPE_END] = {
	[DTYPE_BOOL] = "b1",      [DTYPE_UINT8] = "u1",       [DTYPE_UINT16] = "u2",
	[DTYPE_UINT32] = "u4",    [DTYPE_UINT64] = "u8",      [DTYPE_INT8] = "i1",
	[DTYPE_INT16] = "i2",     [DTYPE_INT32] = "i4",       [DTYPE_INT64] = "i8",
	[DTYPE_FLOAT16] = "f2",   [DTYPE_FLOAT32] = "f4",     [DTYPE_FLOAT64] = "f8",
	[DTYPE_COMPLEX64] = "c8", [DTYPE_COMPLEX128] = "c16",
};

/*
 * The other spellings that numpy.dtype() takes on 64-bit Linux: letters, and names between spaces.
 */
static const struct {
	const char *letters, *names;
} aliases[DTYPE_END] = {
	[DTYPE_BOOL] = { "?", "bool bool_" },
	[DTYPE_UINT8] = { "B", "uint8 ubyte" },
	[DTYPE_UINT16] = { "H", "uint16 ushort" },
	[DTYPE_UINT32] = { "I", "uint32 uintc" },
	[DTYPE_UINT64] = { "LQNP", "uint64 ulong ulonglong uintp uint" },
	[DTYPE_INT8] = { "b", "int8 byte" },
	[DTYPE_INT16] = { "h", "int16 short" },
	[DTYPE_INT32] = { "i", "int32 intc" },
	[DTYPE_INT64] = { "lqnp", "int64 long longlong intp int_ int" },
	[DTYPE_FLOAT16] = { "e", "float16 half" },
	[DTYPE_FLOAT32] = { "f", "float32 single" },
	[DTYPE_FLOAT64] = { "d", "float64 double float" },
	[DTYPE_COMPLEX64] = { "F", "complex64 csingle" },
	[DTYPE_COMPLEX128] = { "D", "complex128 cdouble complex" },
};

const char *npy_dtype_code(enum dtype dtype)
{
	return codes[dtype];
}

enum dtype npy_dtype_from_code(const char *code)
{
	for (int i = 0; strlen(code) == 1 && i < DTYPE_END; i++)
		if (aliases[i].letters && strchr(aliases[i].letters, *code))
			return (enum dtype)i;
	return format_find_dtype(codes, code);
}

enum dtype npy_dtype_from_name(const char *name)
{
	for (int i = 0; i < DTYPE_END; i++) {
		for (const char *word = aliases[i].names; word && *word; word += *word == ' ') {
			size_t length = strcspn(word, " ");

			if (length == strlen(name) && strncmp(word, name, length) == 0)
				return (enum dtype)i;
			word += length;
		}
	}
	return DTYPE_NONE;
}
