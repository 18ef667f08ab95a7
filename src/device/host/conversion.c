#include "src/device/host/conversion.h"

#include <assert.h>
#include <stdalign.h>
#include <string.h>

#include "src/tensor/scalar.h"

/* So many elements pass from step to step, in the first-level cache. */
#define BATCH_ELEMENTS 256
#define MAX_ELEMENT_BYTES 16

static void add_step(struct conversion *conversion, host_conversion *kernel, int64_t n_parts)
{
	assert(kernel && conversion->n_steps < CONVERSION_MAX_STEPS);
	conversion->steps[conversion->n_steps++] = (struct conversion_step){ kernel, n_parts };
}

static void add_flags(struct conversion *conversion, const struct host_kernels *kernels,
                      enum dtype dtype, unsigned flags)
{
	if (flags != 0)
		add_step(conversion, kernels->flags[dtype][flags], 1);
}

/* Every pair that would lose something in the common form has a kernel of its own. */
static void add_reals(struct conversion *conversion, const struct host_kernels *kernels,
                      enum dtype to, enum dtype from, int64_t n_parts)
{
	bool has_float = dtype_kind(to) == DTYPE_KIND_FLOAT || dtype_kind(from) == DTYPE_KIND_FLOAT;
	enum dtype common = has_float ? DTYPE_FLOAT32 : DTYPE_INT32;

	if (to == from)
		return;
	if (!kernels->conversions[to][from]) {
		add_step(conversion, kernels->conversions[common][from], n_parts);
		from = common;
	}
	add_step(conversion, kernels->conversions[to][from], n_parts);
}

static void add_values(struct conversion *conversion, const struct host_kernels *kernels,
                       enum dtype to, enum dtype from)
{
	enum dtype to_part = scalar_part(to);
	enum dtype from_part = scalar_part(from);

	if (from != from_part && to != to_part) {
		add_reals(conversion, kernels, to_part, from_part, 2);
	} else if (from != from_part && to == DTYPE_BOOL) {
		/* Either of two bools is true if they are not zero as one number. */
		add_reals(conversion, kernels, DTYPE_BOOL, from_part, 2);
		add_reals(conversion, kernels, DTYPE_BOOL, DTYPE_UINT16, 1);
	} else {
		if (from != from_part)
			add_step(conversion, kernels->conversions[from_part][from], 1);
		add_reals(conversion, kernels, to_part, from_part, 1);
		if (to != to_part)
			add_step(conversion, kernels->conversions[to][to_part], 1);
	}
}

void conversion_init(struct conversion *conversion, const struct plan *plan,
                     const struct host_kernels *kernels)
{
	const struct plan_side *dst = &plan->dst;
	const struct plan_side *src = &plan->src;

	*conversion = (struct conversion){ .dst_size = dtype_size(dst->dtype),
		                           .src_size = dtype_size(src->dtype) };
	if (dst->dtype == src->dtype) {
		add_flags(conversion, kernels, dst->dtype, dst->flags ^ src->flags);
		return;
	}
	add_flags(conversion, kernels, src->dtype, src->flags);
	add_values(conversion, kernels, dst->dtype, src->dtype);
	add_flags(conversion, kernels, dst->dtype, dst->flags);
}

static void run_batch(const struct conversion *conversion, char *dst, const char *src,
                      int64_t n_elements, bool streams)
{
	alignas(CACHE_LINE_BYTES) char buffers[2][BATCH_ELEMENTS * MAX_ELEMENT_BYTES];

	for (unsigned i = 0; i < conversion->n_steps; i++) {
		const struct conversion_step *step = &conversion->steps[i];
		bool is_last = i + 1 == conversion->n_steps;
		char *to = is_last ? dst : buffers[i % 2];

		step->kernel(to, src, n_elements * step->n_parts, streams && is_last);
		src = to;
	}
}

static void run_padded(const struct conversion *conversion, char *dst, const char *src,
                       int64_t n_elements)
{
	char from[CONVERSION_MIN_ELEMENTS * MAX_ELEMENT_BYTES] = { 0 };
	char to[sizeof(from)];

	memcpy(from, src, (size_t)(n_elements * conversion->src_size));
	run_batch(conversion, to, from, CONVERSION_MIN_ELEMENTS, false);
	memcpy(dst, to, (size_t)(n_elements * conversion->dst_size));
}

static void run_row(const struct conversion *conversion, char *dst, const char *src,
                    int64_t n_elements, bool streams)
{
	if (n_elements == 0)
		return;
	if (n_elements < CONVERSION_MIN_ELEMENTS) {
		run_padded(conversion, dst, src, n_elements);
		return;
	}
	if (conversion->n_steps == 1) {
		conversion->steps[0].kernel(dst, src, n_elements * conversion->steps[0].n_parts,
		                            streams);
		return;
	}
	for (int64_t i = 0; i < n_elements; i += BATCH_ELEMENTS) {
		/* A short last batch reaches back into the one before it. */
		int64_t start = MIN(i, n_elements - CONVERSION_MIN_ELEMENTS);

		run_batch(conversion, dst + start * conversion->dst_size,
		          src + start * conversion->src_size,
		          MIN(BATCH_ELEMENTS, n_elements - start), streams);
	}
}

void conversion_run(const struct conversion *conversion, char *dst, const char *src,
                    int64_t n_elements, bool streams)
{
	int64_t dst_size = conversion->dst_size, src_size = conversion->src_size;
	int64_t unit, head, end;

	if (!streams || bytes_to_next_line(dst) & (dst_size - 1)) {
		run_row(conversion, dst, src, n_elements, false);
		return;
	}

	unit = MAX(CONVERSION_MIN_ELEMENTS, CACHE_LINE_BYTES >> __builtin_ctzll(dst_size));
	head = MIN(bytes_to_next_line(dst) >> __builtin_ctzll(dst_size), n_elements);
	end = head + ((n_elements - head) & -unit);
	run_row(conversion, dst, src, head, false);
	run_row(conversion, dst + head * dst_size, src + head * src_size, end - head, true);
	run_row(conversion, dst + end * dst_size, src + end * src_size, n_elements - end, false);
}
