/*
 * Publishes a tensor under the name "greeting", and exits. The tensor stays.
 *
 *     cc producer.c $(pkg-config --cflags --libs tcopy) -o producer
 */
#include <stdio.h>
#include <stdlib.h>
#include <tcopy.h>

static void check(tcopy_status status)
{
	if (status != TCOPY_OK) {
		fprintf(stderr, "producer: %s\n", tcopy_last_error());
		exit(EXIT_FAILURE);
	}
}

int main(void)
{
	const int64_t shape[] = { 2, 3 };
	tcopy_entry entry = { .key = TCOPY_LONE_KEY };
	tcopy_mapping *mapping;
	tcopy_client *client;
	float *values;

	check(tcopy_connect(NULL, &client));
	check(tcopy_create(client, TCOPY_FLOAT32, 2, shape, NULL, &entry.tensor));

	check(tcopy_map(client, entry.tensor, &mapping));
	values = (float *)tcopy_mapping_data(mapping);
	for (int i = 0; i < 6; i++)
		values[i] = (float)i;
	tcopy_unmap(mapping);

	check(tcopy_publish(client, "greeting", &entry, 1, NULL, NULL));
	tcopy_disconnect(client);
	return EXIT_SUCCESS;
}
