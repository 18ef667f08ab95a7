/* The kernels for AVX-512 F, BW and DQ. set.h says what each of these functions must do. */
#include <immintrin.h>

#include "src/device/host/kernels.h"

#define KERNEL static __attribute__((target("avx512f,avx512bw,avx512dq")))
#define INLINE KERNEL ALWAYS_INLINE

typedef uint32_t vector __attribute__((vector_size(64)));

INLINE void bytes_stream(char *dst, const char *src, int64_t n_bytes)
{
	if (n_bytes == 64)
		_mm512_stream_si512((void *)dst, _mm512_loadu_si512(src));
	else if (n_bytes == 32)
		_mm256_stream_si256((void *)dst, _mm256_loadu_si256((const void *)src));
	else if (n_bytes == 16)
		_mm_stream_si128((void *)dst, _mm_loadu_si128((const void *)src));
	else
		_mm_stream_si64((void *)dst, _mm_cvtsi128_si64(_mm_loadl_epi64((const void *)src)));
}

INLINE vector vector_load_lanes(const char *src, int64_t distance)
{
	__m512i value = _mm512_castsi128_si512(_mm_loadu_si128((const void *)src));

	value = _mm512_inserti32x4(value, _mm_loadu_si128((const void *)(src + distance)), 1);
	value = _mm512_inserti32x4(value, _mm_loadu_si128((const void *)(src + 2 * distance)), 2);
	value = _mm512_inserti32x4(value, _mm_loadu_si128((const void *)(src + 3 * distance)), 3);
	return (vector)value;
}

INLINE void vector_store_lanes(char *dst, int64_t distance, vector value)
{
	_mm_storeu_si128((void *)dst, _mm512_castsi512_si128((__m512i)value));
	_mm_storeu_si128((void *)(dst + distance), _mm512_extracti32x4_epi32((__m512i)value, 1));
	_mm_storeu_si128((void *)(dst + 2 * distance),
	                 _mm512_extracti32x4_epi32((__m512i)value, 2));
	_mm_storeu_si128((void *)(dst + 3 * distance),
	                 _mm512_extracti32x4_epi32((__m512i)value, 3));
}

INLINE void vector_transpose_lanes(vector *vectors)
{
	__m512i even01 = _mm512_shuffle_i32x4((__m512i)vectors[0], (__m512i)vectors[1], 0x88);
	__m512i odd01 = _mm512_shuffle_i32x4((__m512i)vectors[0], (__m512i)vectors[1], 0xdd);
	__m512i even23 = _mm512_shuffle_i32x4((__m512i)vectors[2], (__m512i)vectors[3], 0x88);
	__m512i odd23 = _mm512_shuffle_i32x4((__m512i)vectors[2], (__m512i)vectors[3], 0xdd);

	vectors[0] = (vector)_mm512_shuffle_i32x4(even01, even23, 0x88);
	vectors[1] = (vector)_mm512_shuffle_i32x4(odd01, odd23, 0x88);
	vectors[2] = (vector)_mm512_shuffle_i32x4(even01, even23, 0xdd);
	vectors[3] = (vector)_mm512_shuffle_i32x4(odd01, odd23, 0xdd);
}

INLINE vector vector_zip(int64_t size, vector a, vector b, bool high)
{
	__m512i x = (__m512i)a;
	__m512i y = (__m512i)b;

	if (size == 1)
		return (vector)(high ? _mm512_unpackhi_epi8(x, y) : _mm512_unpacklo_epi8(x, y));
	if (size == 2)
		return (vector)(high ? _mm512_unpackhi_epi16(x, y) : _mm512_unpacklo_epi16(x, y));
	if (size == 4)
		return (vector)(high ? _mm512_unpackhi_epi32(x, y) : _mm512_unpacklo_epi32(x, y));
	return (vector)(high ? _mm512_unpackhi_epi64(x, y) : _mm512_unpacklo_epi64(x, y));
}

INLINE vector vector_unzip(int64_t size, vector a, vector b, bool odd)
{
	uint32_t mask = size == 1 ? 0x00ff00ff : 0x0000ffff;

	if (size == 8)
		return vector_zip(size, a, b, odd);
	if (size == 4)
		return (vector)(odd ? _mm512_shuffle_ps((__m512)a, (__m512)b, 0xdd)
		                    : _mm512_shuffle_ps((__m512)a, (__m512)b, 0x88));

	a = (odd ? a >> (size == 1 ? 8 : 16) : a) & mask;
	b = (odd ? b >> (size == 1 ? 8 : 16) : b) & mask;
	return (vector)(size == 1 ? _mm512_packus_epi16((__m512i)a, (__m512i)b)
	                          : _mm512_packus_epi32((__m512i)a, (__m512i)b));
}

INLINE vector vector_load_uint8(const char *src)
{
	return (vector)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)src));
}

INLINE void vector_store_uint8(char *dst, vector value)
{
	_mm_storeu_si128((void *)dst, _mm512_cvtepi32_epi8((__m512i)value));
}

INLINE vector vector_load_uint16(const char *src)
{
	return (vector)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)src));
}

INLINE void vector_store_uint16(char *dst, vector value)
{
	_mm256_storeu_si256((void *)dst, _mm512_cvtepi32_epi16((__m512i)value));
}

INLINE vector vector_load_float16(const char *src)
{
	return (vector)_mm512_cvtph_ps(_mm256_loadu_si256((const void *)src));
}

INLINE void vector_store_float16(char *dst, vector value)
{
	_mm256_storeu_si256((void *)dst, _mm512_cvtps_ph((__m512)value, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vector vector_load_doubles(const char *src)
{
	return (vector)_mm512_cvtps_pd(_mm256_loadu_ps((const void *)src));
}

INLINE vector vector_clamp(vector value, vector least, vector most)
{
	__mmask16 is_number = _mm512_cmp_ps_mask((__m512)value, (__m512)value, _CMP_ORD_Q);

	return (vector)_mm512_maskz_min_ps(is_number, _mm512_max_ps((__m512)value, (__m512)least),
	                                   (__m512)most);
}

#include "src/device/host/kernels/set.h"

const struct host_kernels host_kernels_avx512 = KERNEL_SET("avx512");
