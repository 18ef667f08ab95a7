/* Overlaps and reshapes, through windows small enough that each copy takes many. */
#include "src/plan/schedule.h"

#include <stdlib.h>

#include "src/device/host/host.h"
#include "tests/support/reference.h"
#include "tests/support/runner.h"

static struct random seed = { 4 };
static struct schedule schedule;
static struct device *host;
static struct error error;

static void run(char *dst, const struct layout *to, char *src, const struct layout *from,
                bool reshape)
{
	struct plan step;
	char *buffer;

	ck_assert_done(schedule_init(&schedule, &(struct operand){ host, (uintptr_t)dst, to },
	                             &(struct operand){ host, (uintptr_t)src, from }, true, reshape,
	                             &error),
	               error);
	if (schedule.buffer_bytes > 0)
		schedule_size_window(&schedule, random_between(&seed, 16, 400));

	buffer = malloc(schedule.buffer_bytes + 1);
	schedule.buffer.address = (uintptr_t)buffer;
	while (schedule_next(&schedule, &step))
		host_copy(&step);
	free(buffer);
}

/* Copies within one buffer, and compares with reading the source into row-major order first. */
static void check_within(const struct layout *to, const struct layout *from, size_t n_bytes,
                         bool reshape)
{
	char *bytes = malloc(n_bytes);
	char *expected = malloc(n_bytes);
	struct layout dense;
	char *values;

	ck_assert_done(layout_init(&dense, from->dtype, from->rank, from->shape, NULL, 0, &error),
	               error);
	dense.flags = from->flags;
	values = malloc(layout_span(&dense).end + 1);
	random_fill(&seed, bytes, n_bytes);
	memcpy(expected, bytes, n_bytes);
	reference_copy(values, &dense, bytes, from);
	if (reshape)
		ck_assert_done(
			layout_init(&dense, from->dtype, to->rank, to->shape, NULL, 0, &error),
			error);
	dense.flags = from->flags;
	reference_copy(expected, to, values, &dense);

	run(bytes, to, bytes, from, reshape);
	ck_assert_msg(memcmp(bytes, expected, n_bytes) == 0, "%s from %s", layout_text(to).chars,
	              layout_text(from).chars);
	free(values);
	free(expected);
	free(bytes);
}

TEST(random_overlaps_read_the_source_first)
{
	int n_shifts = 0;
	int n_others = 0;

	ck_assert_done(host_device_new(1, &host, &error), error);
	for (int round = 0; round < 2000; round++) {
		struct sample sample;

		sample_draw(&sample, &seed, 1000, true);
		if (round % 2) {
			sample.src = sample.dst;
			(round % 4 == 1 ? &sample.src : &sample.dst)->offset +=
				random_between(&seed, 0, 50);
		}
		check_within(&sample.dst, &sample.src,
		             MAX(sample.dst_bytes, sample.src_bytes) + 50 * 16, false);
		n_shifts += schedule.buffer_bytes > 0 && schedule.is_bounded;
		n_others += schedule.buffer_bytes > 0 && !schedule.is_bounded;
	}
	ck_assert(n_shifts > 300 && n_others > 300);
	host->ops->free(host);
}

/* The same sizes in another order, each dimension with a gap after it or none. */
static struct layout draw_permuted(const int64_t *sizes, int64_t offset)
{
	struct layout layout = { .dtype = DTYPE_INT16, .rank = 3, .offset = offset };
	int64_t first = random_between(&seed, 0, 2);
	int64_t stride = 1;

	for (int i = 2; i >= 0; i--) {
		layout.shape[i] = sizes[(first + i) % 3];
		layout.strides[i] = stride;
		stride = stride * layout.shape[i] + random_between(&seed, 0, 1);
	}
	return layout;
}

TEST(random_reshapes_keep_row_major_order_apart_and_overlapping)
{
	int n_buffered = 0;

	ck_assert_done(host_device_new(1, &host, &error), error);
	for (int round = 0; round < 1000; round++) {
		int64_t sizes[] = { random_between(&seed, 1, 9), random_between(&seed, 1, 9),
			            random_between(&seed, 1, 9) };
		struct layout to = draw_permuted(sizes, 0);
		struct layout from = draw_permuted(sizes, round % 2 ? 1000 : 3);

		check_within(&to, &from, 4000, true);
		n_buffered += schedule.buffer_bytes > 0 && schedule.is_bounded;
	}
	ck_assert_int_gt(n_buffered, 100);
	host->ops->free(host);
}

TEST(a_shift_of_any_size_takes_one_windows_buffer)
{
	struct layout to = {
		.dtype = DTYPE_FLOAT32, .rank = 1, .shape = { 8 * GIB }, .strides = { 1 }
	};
	struct device device = { .traits.is_host = true };

	ck_assert_done(schedule_init(&schedule, &(struct operand){ &device, 4, &to },
	                             &(struct operand){ &device, 0, &to }, true, false, &error),
	               error);
	ck_assert_uint_eq(schedule.buffer_bytes, SCHEDULE_WINDOW_BYTES);
}
