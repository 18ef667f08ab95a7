/* Part of set.h: conversions of dense rows, through float32, with the bits of tensor/scalar.h. */
#pragma once

#define VECTOR_WORDS (VECTOR_BYTES / 4)

typedef int32_t signed_vector __attribute__((vector_size(sizeof(vector))));

/* The processors' own instruction for this flushes subnormals to zero. */
INLINE vector round_to_bfloat16(vector bits)
{
	vector is_nan = (vector)((signed_vector)(bits & 0x7fffffff) > 0x7f800000);
	vector rounded = bits + 0x7fff + (bits >> 16 & 1);

	return (((bits | 0x400000) & is_nan) | (rounded & ~is_nan)) >> 16;
}

INLINE int64_t float_size(enum dtype dtype)
{
	return dtype == DTYPE_FLOAT32 ? 4 : 2;
}

INLINE vector load_floats(enum dtype dtype, const char *src)
{
	if (dtype == DTYPE_FLOAT16)
		return vector_load_float16(src);
	if (dtype == DTYPE_BFLOAT16)
		return vector_load_uint16(src) << 16;
	return vector_load(src);
}

INLINE void store_floats(enum dtype dtype, char *dst, vector floats)
{
	if (dtype == DTYPE_FLOAT16)
		vector_store_float16(dst, floats);
	else if (dtype == DTYPE_BFLOAT16)
		vector_store_uint16(dst, round_to_bfloat16(floats));
	else
		vector_store(dst, floats);
}

INLINE void convert_floats(enum dtype to, enum dtype from, char *dst, const char *src,
                           int64_t n_elements)
{
	int64_t last = n_elements - VECTOR_WORDS;

	if (last < 0) {
		char padded[sizeof(vector)] = { 0 };

		memcpy(padded, src, n_elements * float_size(from));
		store_floats(to, padded, load_floats(from, padded));
		memcpy(dst, padded, n_elements * float_size(to));
		return;
	}

	/* The last vector may overlap the one before it. */
	for (int64_t i = 0; i < last; i += VECTOR_WORDS)
		store_floats(to, dst + i * float_size(to),
		             load_floats(from, src + i * float_size(from)));
	store_floats(to, dst + last * float_size(to),
	             load_floats(from, src + last * float_size(from)));
}

/* X(to, from) */
#define VECTOR_CONVERSIONS(X) \
	X(FLOAT16, BFLOAT16)  \
	X(FLOAT16, FLOAT32)   \
	X(BFLOAT16, FLOAT16)  \
	X(BFLOAT16, FLOAT32)  \
	X(FLOAT32, FLOAT16)   \
	X(FLOAT32, BFLOAT16)

#define CONVERSION_FUNCTION(to, from)                                                        \
	KERNEL void convert_##from##_to_##to(char *dst, const char *src, int64_t n_elements) \
	{                                                                                    \
		convert_floats(DTYPE_##to, DTYPE_##from, dst, src, n_elements);              \
	}

#define CONVERSION_ENTRY(to, from) [DTYPE_##to][DTYPE_##from] = convert_##from##_to_##to,

VECTOR_CONVERSIONS(CONVERSION_FUNCTION)
