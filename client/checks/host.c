/* Whether host memory is shared, and how well. */
#include <stdio.h>
#include <stdlib.h>

#include "client/checks/check.h"
#include "client/checks/round_trip.h"

/* How much of the mapping around @address is in huge pages. */
static uint64_t count_huge_bytes(uintptr_t address)
{
	static const char label[] = "ShmemPmdMapped:";
	FILE *file = fopen("/proc/self/smaps", "re");
	uint64_t n_bytes = 0;
	bool inside = false;
	size_t capacity = 0;
	char *line = NULL;

	if (!file)
		return 0;
	while (getline(&line, &capacity, file) > 0) {
		char *rest;
		uintptr_t start = strtoull(line, &rest, 16);

		if (*rest == '-')
			inside = start <= address && address < strtoull(rest + 1, NULL, 16);
		else if (inside && strncmp(line, label, strlen(label)) == 0)
			n_bytes = strtoull(line + strlen(label), NULL, 10) * KIB;
	}
	free(line);
	fclose(file);
	return n_bytes;
}

/* Never fails: small pages cost only speed, and the round trip reports the rest. */
void check_huge_pages(struct check *check)
{
	int64_t n_bytes = MEMORY_MIN_GRANULARITY;
	tcopy_mapping *mapping;
	tcopy_tensor tensor;
	void *data;

	if (tcopy_create(check->client, TCOPY_UINT8, 1, &n_bytes, NULL, &tensor) != TCOPY_OK ||
	    tcopy_map(check->client, tensor, &mapping) != TCOPY_OK) {
		check_skip(check, "there is no segment to look at: %s", tcopy_last_error());
		return;
	}

	data = tcopy_mapping_data(mapping);
	memset(data, 0, n_bytes);
	if (count_huge_bytes((uintptr_t)data) > 0)
		check_pass(check, "a mapped segment has huge pages");
	else
		check_skip(
			check,
			"a mapped segment has small pages, which costs only speed. Huge ones need "
			"Linux 6.1, free memory that is not fragmented, and anything but deny in "
			"/sys/kernel/mm/transparent_hugepage/shmem_enabled");
	tcopy_unmap(mapping);
}

void check_host_round_trip(struct check *check)
{
	struct error error;

	if (round_trip(check->client, &(struct device_id){ { 0 } }, SHARING_MEMFD, &error) == 0)
		check_pass(check, "data goes both ways through host memory");
	else if (error.code == ERROR_OUT_OF_MEMORY)
		check_fail(check, "%s. " CHECK_FULL_ADVICE, error.message);
	else
		check_fail(check,
		           "%s. A sandbox or container must allow memfd_create, /proc, and passing "
		           "descriptors over the socket",
		           error.message);
}
