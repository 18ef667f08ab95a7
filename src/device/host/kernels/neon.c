/* The kernels for 64-bit Arm. set.h says what each of these functions must do. */
#include <arm_neon.h>
#include <string.h>

#include "src/device/host/kernels.h"

#define KERNEL static
#define INLINE static ALWAYS_INLINE

typedef uint32_t vector __attribute__((vector_size(16)));

/* These cores notice a run of whole lines by themselves, and then write past the cache. */
INLINE void bytes_stream(char *dst, const char *src, int64_t n_bytes)
{
	memcpy(dst, src, n_bytes);
}

INLINE vector vector_load_lanes(const char *src, int64_t distance UNUSED)
{
	return (vector)vld1q_u8((const uint8_t *)src);
}

INLINE void vector_store_lanes(char *dst, int64_t distance UNUSED, vector value)
{
	vst1q_u8((uint8_t *)dst, (uint8x16_t)value);
}

INLINE void vector_transpose_lanes(vector *vectors UNUSED)
{
}

/* One of a pair of instructions, such as zip1 and zip2, on elements of @bits. */
#define EITHER(name, bits, count, a, b, second)                                 \
	((vector)((second) ? v##name##2q_u##bits((uint##bits##x##count##_t)(a), \
	                                         (uint##bits##x##count##_t)(b)) \
	                   : v##name##1q_u##bits((uint##bits##x##count##_t)(a), \
	                                         (uint##bits##x##count##_t)(b))))

INLINE vector vector_zip(int64_t size, vector a, vector b, bool high)
{
	if (size == 1)
		return EITHER(zip, 8, 16, a, b, high);
	if (size == 2)
		return EITHER(zip, 16, 8, a, b, high);
	if (size == 4)
		return EITHER(zip, 32, 4, a, b, high);
	return EITHER(zip, 64, 2, a, b, high);
}

INLINE vector vector_unzip(int64_t size, vector a, vector b, bool odd)
{
	if (size == 1)
		return EITHER(uzp, 8, 16, a, b, odd);
	if (size == 2)
		return EITHER(uzp, 16, 8, a, b, odd);
	if (size == 4)
		return EITHER(uzp, 32, 4, a, b, odd);
	return EITHER(uzp, 64, 2, a, b, odd);
}

INLINE vector vector_load_uint8(const char *src)
{
	uint32_t bytes;

	memcpy(&bytes, src, sizeof(bytes));
	return (vector)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

INLINE void vector_store_uint8(char *dst, vector value)
{
	uint16x4_t halves = vmovn_u32((uint32x4_t)value);
	uint32_t bytes = vget_lane_u32((uint32x2_t)vmovn_u16(vcombine_u16(halves, halves)), 0);

	memcpy(dst, &bytes, sizeof(bytes));
}

INLINE vector vector_load_uint16(const char *src)
{
	return (vector)vmovl_u16((uint16x4_t)vld1_u8((const uint8_t *)src));
}

INLINE void vector_store_uint16(char *dst, vector value)
{
	vst1_u8((uint8_t *)dst, (uint8x8_t)vmovn_u32((uint32x4_t)value));
}

INLINE vector vector_load_float16(const char *src)
{
	return (vector)vcvt_f32_f16((float16x4_t)vld1_u8((const uint8_t *)src));
}

INLINE void vector_store_float16(char *dst, vector value)
{
	vst1_u8((uint8_t *)dst, (uint8x8_t)vcvt_f16_f32((float32x4_t)value));
}

INLINE vector vector_load_doubles(const char *src)
{
	return (vector)vcvt_f64_f32((float32x2_t)vld1_u8((const uint8_t *)src));
}

INLINE vector vector_clamp(vector value, vector least, vector most)
{
	value &= (vector)vceqq_f32((float32x4_t)value, (float32x4_t)value);
	return (vector)vminq_f32(vmaxq_f32((float32x4_t)value, (float32x4_t)least),
	                         (float32x4_t)most);
}

#include "src/device/host/kernels/set.h"

const struct host_kernels host_kernels_neon = KERNEL_SET("neon");
