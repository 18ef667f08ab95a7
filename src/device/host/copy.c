#include "src/device/host/copy.h"

#include <string.h>

#include "src/tensor/scalar.h"

static void convert(char *dst, enum dtype dst_dtype, const char *src, enum dtype src_dtype)
{
	uint32_t single;
	uint16_t half;

	if (src_dtype == DTYPE_FLOAT32) {
		memcpy(&single, src, sizeof(single));
	} else {
		memcpy(&half, src, sizeof(half));
		single = src_dtype == DTYPE_FLOAT16 ? float32_from_float16(half)
		                                    : float32_from_bfloat16(half);
	}

	if (dst_dtype == DTYPE_FLOAT32) {
		memcpy(dst, &single, sizeof(single));
	} else {
		half = dst_dtype == DTYPE_FLOAT16 ? float16_from_float32(single)
		                                  : bfloat16_from_float32(single);
		memcpy(dst, &half, sizeof(half));
	}
}

void host_copy_on_pool(struct thread_pool *pool UNUSED, const struct plan *plan)
{
	if (plan_kind(plan) == PLAN_DENSE) {
		memcpy((char *)plan->dst.address, (const char *)plan->src.address,
		       plan->n_elements * dtype_size(plan->dst.dtype));
		return;
	}
	for (int64_t n = 0; n < plan->n_elements; n++) {
		char *dst = (char *)plan->dst.address;
		const char *src = (const char *)plan->src.address;
		int64_t rest = n;

		for (unsigned i = 0; i < plan->rank; rest /= plan->shape[i++]) {
			dst += rest % plan->shape[i] * plan->dst.strides[i];
			src += rest % plan->shape[i] * plan->src.strides[i];
		}
		if (plan->dst.dtype == plan->src.dtype)
			memcpy(dst, src, dtype_size(plan->dst.dtype));
		else
			convert(dst, plan->dst.dtype, src, plan->src.dtype);
	}
}
