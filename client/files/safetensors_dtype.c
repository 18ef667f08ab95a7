/* Dtypes under the names that safetensors gives them. */
#include "client/files/safetensors.h"

static const char *const names[DTYPE_END] = {
	[DTYPE_BOOL] = "BOOL",
	[DTYPE_UINT8] = "U8",
	[DTYPE_UINT16] = "U16",
	[DTYPE_UINT32] = "U32",
	[DTYPE_UINT64] = "U64",
	[DTYPE_INT8] = "I8",
	[DTYPE_INT16] = "I16",
	[DTYPE_INT32] = "I32",
	[DTYPE_INT64] = "I64",
	[DTYPE_FLOAT16] = "F16",
	[DTYPE_BFLOAT16] = "BF16",
	[DTYPE_FLOAT32] = "F32",
	[DTYPE_FLOAT64] = "F64",
	[DTYPE_COMPLEX64] = "C64",
	[DTYPE_FLOAT8_E4M3FN] = "F8_E4M3",
	[DTYPE_FLOAT8_E5M2] = "F8_E5M2",
	[DTYPE_FLOAT8_E4M3FNUZ] = "F8_E4M3FNUZ",
	[DTYPE_FLOAT8_E5M2FNUZ] = "F8_E5M2FNUZ",
	[DTYPE_FLOAT8_E8M0FNU] = "F8_E8M0",
	[DTYPE_FLOAT4_E2M1FN_X2] = "F4",
};

const char *safetensors_dtype_name(enum dtype dtype)
{
	return names[dtype];
}

enum dtype safetensors_dtype_from_name(const char *name)
{
	return format_find_dtype(names, name);
}

int64_t safetensors_dtype_packing(enum dtype dtype)
{
	return dtype == DTYPE_FLOAT4_E2M1FN_X2 ? 2 : 1;
}
