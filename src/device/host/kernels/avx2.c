/* The kernels for AVX2 with F16C. set.h says what each of these functions must do. */
#include <immintrin.h>

#include "src/device/host/kernels.h"

#define KERNEL static __attribute__((target("avx2,f16c")))
#define INLINE KERNEL ALWAYS_INLINE

typedef uint32_t vector __attribute__((vector_size(32)));

INLINE void bytes_stream(char *dst, const char *src, int64_t n_bytes)
{
	if (n_bytes == 32)
		_mm256_stream_si256((void *)dst, _mm256_loadu_si256((const void *)src));
	else if (n_bytes == 16)
		_mm_stream_si128((void *)dst, _mm_loadu_si128((const void *)src));
	else if (n_bytes == 8)
		_mm_stream_si64((void *)dst, _mm_cvtsi128_si64(_mm_loadl_epi64((const void *)src)));
	else
		_mm_stream_si32((void *)dst, _mm_cvtsi128_si32(_mm_loadu_si32(src)));
}

INLINE vector vector_load_lanes(const char *src, int64_t distance)
{
	return (vector)_mm256_loadu2_m128i((const void *)(src + distance), (const void *)src);
}

INLINE void vector_store_lanes(char *dst, int64_t distance, vector value)
{
	_mm256_storeu2_m128i((void *)(dst + distance), (void *)dst, (__m256i)value);
}

INLINE void vector_transpose_lanes(vector *vectors)
{
	__m256i a = (__m256i)vectors[0];
	__m256i b = (__m256i)vectors[1];

	vectors[0] = (vector)_mm256_permute2x128_si256(a, b, 0x20);
	vectors[1] = (vector)_mm256_permute2x128_si256(a, b, 0x31);
}

INLINE vector vector_zip(int64_t size, vector a, vector b, bool high)
{
	__m256i x = (__m256i)a;
	__m256i y = (__m256i)b;

	if (size == 1)
		return (vector)(high ? _mm256_unpackhi_epi8(x, y) : _mm256_unpacklo_epi8(x, y));
	if (size == 2)
		return (vector)(high ? _mm256_unpackhi_epi16(x, y) : _mm256_unpacklo_epi16(x, y));
	if (size == 4)
		return (vector)(high ? _mm256_unpackhi_epi32(x, y) : _mm256_unpacklo_epi32(x, y));
	return (vector)(high ? _mm256_unpackhi_epi64(x, y) : _mm256_unpacklo_epi64(x, y));
}

INLINE vector vector_unzip(int64_t size, vector a, vector b, bool odd)
{
	uint32_t mask = size == 1 ? 0x00ff00ff : 0x0000ffff;

	if (size == 8)
		return vector_zip(size, a, b, odd);
	if (size == 4)
		return (vector)(odd ? _mm256_shuffle_ps((__m256)a, (__m256)b, 0xdd)
		                    : _mm256_shuffle_ps((__m256)a, (__m256)b, 0x88));

	a = (odd ? a >> (size == 1 ? 8 : 16) : a) & mask;
	b = (odd ? b >> (size == 1 ? 8 : 16) : b) & mask;
	return (vector)(size == 1 ? _mm256_packus_epi16((__m256i)a, (__m256i)b)
	                          : _mm256_packus_epi32((__m256i)a, (__m256i)b));
}

INLINE vector vector_load_uint8(const char *src)
{
	return (vector)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)src));
}

INLINE void vector_store_uint8(char *dst, vector value)
{
	__m128i halves = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)value),
	                                  _mm256_extracti128_si256((__m256i)value, 1));

	_mm_storel_epi64((void *)dst, _mm_packus_epi16(halves, halves));
}

INLINE vector vector_load_uint16(const char *src)
{
	return (vector)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)src));
}

INLINE void vector_store_uint16(char *dst, vector value)
{
	__m128i low = _mm256_castsi256_si128((__m256i)value);
	__m128i high = _mm256_extracti128_si256((__m256i)value, 1);

	_mm_storeu_si128((void *)dst, _mm_packus_epi32(low, high));
}

INLINE vector vector_load_float16(const char *src)
{
	return (vector)_mm256_cvtph_ps(_mm_loadu_si128((const void *)src));
}

INLINE void vector_store_float16(char *dst, vector value)
{
	_mm_storeu_si128((void *)dst, _mm256_cvtps_ph((__m256)value, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vector vector_load_doubles(const char *src)
{
	return (vector)_mm256_cvtps_pd(_mm_loadu_ps((const void *)src));
}

INLINE vector vector_clamp(vector value, vector least, vector most)
{
	value &= (vector)_mm256_cmp_ps((__m256)value, (__m256)value, _CMP_ORD_Q);
	return (vector)_mm256_min_ps(_mm256_max_ps((__m256)value, (__m256)least), (__m256)most);
}

#include "src/device/host/kernels/set.h"

const struct host_kernels host_kernels_avx2 = KERNEL_SET("avx2");
