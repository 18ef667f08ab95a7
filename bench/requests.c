/* Requests from C, beside a bare blocking round trip on a Unix socket. It needs a daemon. */
#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bench/support.h"

#define N_ROUNDS 9
#define BURST_MS 30
#define N_ENTRIES 1000
#define TENSOR_BYTES (4 * KIB)
#define MESSAGE_BYTES 32

static tcopy_client *client;
static tcopy_pair pairs[N_ENTRIES + 1]; /* the last is copied alone */

static int start_echo(void)
{
	char message[MESSAGE_BYTES];
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
		err(EXIT_FAILURE, "socketpair");
	if (fork() == 0) {
		close(ends[0]);
		pin_to_processor(1);
		while (read(ends[1], message, sizeof(message)) > 0 &&
		       write(ends[1], message, sizeof(message)) > 0)
			;
		_exit(EXIT_SUCCESS);
	}
	close(ends[1]);
	return ends[0];
}

static void round_trip(int fd)
{
	char message[MESSAGE_BYTES] = { 0 };

	if (write(fd, message, sizeof(message)) < 0 || read(fd, message, sizeof(message)) <= 0)
		errx(EXIT_FAILURE, "the echo has stopped");
}

static tcopy_tensor create(void)
{
	tcopy_tensor tensor;

	check(tcopy_create(client, TCOPY_UINT8, 1, &(int64_t){ TENSOR_BYTES }, NULL, &tensor));
	return tensor;
}

static tcopy_tensor reinterpret(tcopy_tensor base)
{
	tcopy_tensor view;

	check(tcopy_reinterpret(client, base, 2, (int64_t[]){ 4, TENSOR_BYTES / 4 }, NULL, &view));
	return view;
}

static char *map(tcopy_tensor tensor, tcopy_mapping **mapping)
{
	check(tcopy_map(client, tensor, mapping));
	return tcopy_mapping_data(*mapping);
}

static void make_pairs(void)
{
	for (int i = 0; i <= N_ENTRIES; i++) {
		tcopy_mapping *mapping;

		pairs[i] = (tcopy_pair){ .destination.tensor = create(),
			                 .source.tensor = create() };
		memset(map(pairs[i].source.tensor, &mapping), i % 255 + 1, TENSOR_BYTES);
		tcopy_unmap(mapping);
	}
}

static void verify_pairs(void)
{
	for (int i = 0; i <= N_ENTRIES; i++) {
		tcopy_mapping *mappings[2];

		if (memcmp(map(pairs[i].destination.tensor, &mappings[0]),
		           map(pairs[i].source.tensor, &mappings[1]), TENSOR_BYTES) != 0)
			errx(EXIT_FAILURE, "pair %d was not copied", i);
		tcopy_unmap(mappings[0]);
		tcopy_unmap(mappings[1]);
	}
}

int main(void)
{
	static struct samples bare, creates, views, requests, copies, batches;
	cpu_set_t allowed;
	int echo;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	echo = start_echo();
	check(tcopy_connect(NULL, &client));
	make_pairs();

	for (int round = 0; round < N_ROUNDS; round++) {
		tcopy_tensor source = pairs[N_ENTRIES].source.tensor;

		pin_to_processor(0);
		SAMPLE(&bare, BURST_MS, round_trip(echo));
		sched_setaffinity(0, sizeof(allowed), &allowed);
		SAMPLE(&creates, BURST_MS, check(tcopy_delete(client, create())));
		SAMPLE(&views, BURST_MS, check(tcopy_delete(client, reinterpret(source))));
		SAMPLE(&requests, BURST_MS,
		       copy_in_daemon(client, pairs[N_ENTRIES].destination.tensor, source));
		SAMPLE(&copies, BURST_MS,
		       check(tcopy_copy(client, pairs[N_ENTRIES].destination.tensor, source,
		                        NULL)));
		SAMPLE(&batches, BURST_MS, check(tcopy_copy_many(client, pairs, N_ENTRIES, NULL)));
	}
	verify_pairs();
	tcopy_disconnect(client);

	samples_print(&bare, "round-trip.bare", 0);
	samples_print(&creates, "create.tcopy", 0);
	samples_print(&views, "reinterpret.tcopy", 0);
	samples_print(&requests, "copy-request.tcopy", 0);
	samples_print(&copies, "copy.tcopy", 0);
	samples_print(&batches, "batch-of-1000.tcopy", 0);
	return EXIT_SUCCESS;
}
