/*
 * Prints the matrix that producer.c published, straight from the memory that the producer wrote.
 *
 *     cc consumer.c $(pkg-config --cflags --libs tcopy) -o consumer
 *     tcopyctl run -- sh -c './producer && ./consumer'
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tcopy.h>

static void fail(const char *cause)
{
	fprintf(stderr, "consumer: %s\n", cause);
	exit(EXIT_FAILURE);
}

int main(void)
{
	tcopy_tensor_info info = { .size = sizeof(info) };
	tcopy_mapping *mapping = NULL;
	tcopy_client *client = NULL;
	tcopy_bundle *bundle = NULL;
	tcopy_tensor tensor;
	const float *values;

	if (tcopy_connect(NULL, &client) || tcopy_open(client, "greeting", NULL, &bundle) ||
	    tcopy_bundle_find(bundle, NULL, &tensor) || tcopy_describe(client, tensor, &info) ||
	    tcopy_map(client, tensor, &mapping))
		fail(tcopy_last_error());
	if (info.dtype != TCOPY_FLOAT32 || info.rank != 2 || strcmp(info.device, "cpu") != 0)
		fail("the greeting is not a float32 matrix on the host");

	values = tcopy_mapping_data(mapping);
	for (int64_t row = 0; row < info.shape[0]; row++)
		for (int64_t column = 0; column < info.shape[1]; column++)
			printf("%g%c", values[row * info.strides[0] + column * info.strides[1]],
			       column + 1 < info.shape[1] ? ' ' : '\n');

	tcopy_unmap(mapping);
	tcopy_bundle_close(bundle);
	tcopy_disconnect(client);
	return EXIT_SUCCESS;
}
