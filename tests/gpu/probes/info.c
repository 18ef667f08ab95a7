/* What the other probes run on, one fact a line. */
#include <stdio.h>

#include "tests/gpu/probes/context.h"
#include "tests/gpu/probes/probes.h"

static struct text uuid_text(const CUuuid *uuid)
{
	struct text text = { "GPU" };

	for (size_t i = 0; i < sizeof(uuid->bytes); i++) {
		bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;

		text_append(&text, "%s%02x", starts_group ? "-" : "", (uint8_t)uuid->bytes[i]);
	}
	return text;
}

void probe_info(void)
{
	char model[128];
	CUuuid uuid;
	int count;

	context_load_driver();
	must(driver.cuDeviceGetName, model, sizeof(model), context_device);
	must(driver.cuDeviceGetUuid, &uuid, context_device);
	must(driver.cuDeviceGetCount, &count);

	printf("gpu %s\n", model);
	printf("uuid %s\n", uuid_text(&uuid).chars);
	printf("driver %s\n", driver_version_text(driver.version).chars);
	printf("count %d\n", count);
	printf("standin %d\n", context_find_symbol("standin_count") != NULL);
}
