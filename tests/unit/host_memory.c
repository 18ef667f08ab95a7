/* Host allocations against what the machine has. Nothing large gets pages here. */
#include <stdio.h>
#include <stdlib.h>

#include "src/device/host/host.h"
#include "tests/support/runner.h"

static uint64_t available_bytes(void)
{
	FILE *file = fopen("/proc/meminfo", "re");
	char text[4096] = "";

	ck_assert(file && fread(text, 1, sizeof(text) - 1, file) > 0);
	fclose(file);
	return strtoull(strstr(text, "MemAvailable:") + strlen("MemAvailable:"), NULL, 10) * KIB;
}

TEST(two_allocations_that_fit_alone_but_not_together_do_not_both_pass)
{
	uint64_t n_bytes = align_up(available_bytes() / 3 * 2, MEMORY_MIN_GRANULARITY);
	struct memory first, second;
	struct device *host;
	struct error error;

	ck_assert_int_eq(host_device_new(1, &host, &error), 0);
	ck_assert_int_eq(host->ops->allocate(host, n_bytes, SHARING_MEMFD, &first, &error), 0);
	ck_assert_int_eq(host->ops->allocate(host, n_bytes, SHARING_MEMFD, &second, &error), -1);
	ck_assert_int_eq(error.code, ERROR_OUT_OF_MEMORY);
	ck_assert_contains(error.message, "tensors that are being created");

	host->ops->release(&first);
	ck_assert_int_eq(host->ops->allocate(host, n_bytes, SHARING_MEMFD, &second, &error), 0);
	host->ops->release(&second);
	host->ops->free(host);
}

TEST(memory_that_has_its_pages_is_not_counted_twice)
{
	struct memory small, large;
	struct stream *stream;
	struct device *host;
	struct error error;

	ck_assert_int_eq(host_device_new(1, &host, &error), 0);
	ck_assert_int_eq(host->ops->stream_new(host, &stream, &error), 0);
	ck_assert_int_eq(host->ops->allocate(host, 4 * MIB, SHARING_MEMFD, &small, &error), 0);
	for (int64_t done = 0; done < 4 * MIB; done += 2 * MIB)
		ck_assert_int_eq(host->ops->commit(stream, small.address + done, 2 * MIB, &error),
		                 0);

	ck_assert_int_eq(host->ops->allocate(host, align_up(2 * host->n_bytes, 2 * MIB),
	                                     SHARING_MEMFD, &large, &error),
	                 -1);
	ck_assert_ptr_null(strstr(error.message, "being created"));
	host->ops->release(&small);
	host->ops->stream_free(stream);
	host->ops->free(host);
}
