/*
 * The kernels for any processor: one lane, which the compiler maps to vectors or to plain integers.
 * set.h says what each of these functions must do.
 */
#include <string.h>

#include "src/device/host/kernels.h"

#define SCALAR_FUNCTION static ALWAYS_INLINE
#include "src/tensor/scalar.h"

#define KERNEL static
#define INLINE static ALWAYS_INLINE

typedef uint32_t vector __attribute__((vector_size(16)));
typedef uint8_t vector_of_8 __attribute__((vector_size(16)));
typedef uint16_t vector_of_16 __attribute__((vector_size(16)));
typedef uint64_t vector_of_64 __attribute__((vector_size(16)));
typedef float vector_of_floats __attribute__((vector_size(16)));
typedef double vector_of_doubles __attribute__((vector_size(16)));
typedef uint16_t half_vector __attribute__((vector_size(8)));

/* The elements of @a and then @b, taken as @type, at the given places. */
#ifdef __clang__
#define PICK(type, a, b, ...) ((vector)__builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__))
#else
#define PICK(type, a, b, ...) \
	((vector)__builtin_shuffle((type)(a), (type)(b), (type){ __VA_ARGS__ }))
#endif

INLINE void bytes_stream(char *dst, const char *src, int64_t n_bytes)
{
	memcpy(dst, src, n_bytes);
}

INLINE vector vector_load_lanes(const char *src, int64_t distance UNUSED)
{
	vector value;

	memcpy(&value, src, sizeof(value));
	return value;
}

INLINE void vector_store_lanes(char *dst, int64_t distance UNUSED, vector value)
{
	memcpy(dst, &value, sizeof(value));
}

INLINE void vector_transpose_lanes(vector *vectors UNUSED)
{
}

INLINE vector vector_zip(int64_t size, vector a, vector b, bool high)
{
	if (size == 1)
		return high ? PICK(vector_of_8, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29,
		                   14, 30, 15, 31)
		            : PICK(vector_of_8, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6,
		                   22, 7, 23);
	if (size == 2)
		return high ? PICK(vector_of_16, a, b, 4, 12, 5, 13, 6, 14, 7, 15)
		            : PICK(vector_of_16, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
	if (size == 4)
		return high ? PICK(vector, a, b, 2, 6, 3, 7) : PICK(vector, a, b, 0, 4, 1, 5);
	return high ? PICK(vector_of_64, a, b, 1, 3) : PICK(vector_of_64, a, b, 0, 2);
}

INLINE vector vector_unzip(int64_t size, vector a, vector b, bool odd)
{
	if (size == 1)
		return odd ? PICK(vector_of_8, a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25,
		                  27, 29, 31)
		           : PICK(vector_of_8, a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24,
		                  26, 28, 30);
	if (size == 2)
		return odd ? PICK(vector_of_16, a, b, 1, 3, 5, 7, 9, 11, 13, 15)
		           : PICK(vector_of_16, a, b, 0, 2, 4, 6, 8, 10, 12, 14);
	if (size == 4)
		return odd ? PICK(vector, a, b, 1, 3, 5, 7) : PICK(vector, a, b, 0, 2, 4, 6);
	return vector_zip(size, a, b, odd);
}

INLINE vector vector_load_uint8(const char *src)
{
	vector zero = { 0 };
	uint32_t bytes;

	memcpy(&bytes, src, sizeof(bytes));
	return vector_zip(2, vector_zip(1, (vector){ bytes }, zero, false), zero, false);
}

INLINE void vector_store_uint8(char *dst, vector value)
{
	vector halves = vector_unzip(1, value, value, false);
	uint32_t bytes = vector_unzip(1, halves, halves, false)[0];

	memcpy(dst, &bytes, sizeof(bytes));
}

INLINE vector vector_load_uint16(const char *src)
{
	half_vector halves;

	memcpy(&halves, src, sizeof(halves));
	return __builtin_convertvector(halves, vector);
}

INLINE void vector_store_uint16(char *dst, vector value)
{
	half_vector halves = __builtin_convertvector(value, half_vector);

	memcpy(dst, &halves, sizeof(halves));
}

INLINE vector vector_load_float16(const char *src)
{
	uint16_t halves[4];

	memcpy(halves, src, sizeof(halves));
	return (vector){ float32_from_float16(halves[0]), float32_from_float16(halves[1]),
		         float32_from_float16(halves[2]), float32_from_float16(halves[3]) };
}

INLINE void vector_store_float16(char *dst, vector value)
{
	for (size_t i = 0; i < 4; i++) {
		uint16_t half = float16_from_float32(value[i]);

		memcpy(dst + i * sizeof(half), &half, sizeof(half));
	}
}

INLINE vector vector_load_doubles(const char *src)
{
	float floats[2];

	memcpy(floats, src, sizeof(floats));
	return (vector)(vector_of_doubles){ floats[0], floats[1] };
}

/* NaN fails all three comparisons. */
INLINE vector vector_clamp(vector value, vector least, vector most)
{
	vector is_low = (vector)((vector_of_floats)value <= (vector_of_floats)least);
	vector is_high = (vector)((vector_of_floats)value >= (vector_of_floats)most);
	vector is_above = (vector)((vector_of_floats)value > (vector_of_floats)least);

	return (value & is_above & ~is_high) | (least & is_low) | (most & is_high);
}

#include "src/device/host/kernels/set.h"

const struct host_kernels host_kernels_portable = KERNEL_SET("portable");
