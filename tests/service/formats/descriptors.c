/* tcopy_load_fd() and tcopy_save_fd(). */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "tests/service/formats/support.h"

#define LARGE_BYTES (256 * MIB)

static int ends[2];

/* Bit 0 of @kind makes the ends non-blocking, and bit 1 makes them sockets. */
static void open_ends(int kind)
{
	int flags = O_CLOEXEC | (kind & 1 ? O_NONBLOCK : 0);

	ck_assert_int_eq(kind & 2 ? socketpair(AF_UNIX, SOCK_STREAM | flags, 0, ends)
	                          : pipe2(ends, flags),
	                 0);
}

static void close_ends(void)
{
	close(ends[0]);
	close(ends[1]);
}

static tcopy_status save_zeros(tcopy_client *client, int64_t n_bytes,
                               const tcopy_save_options *options)
{
	tcopy_entry entry = { "w", rig_create(client, TCOPY_FLOAT32, SHAPE(n_bytes / 4)) };
	tcopy_status status = tcopy_save_fd(client, ends[1], &entry, 1, options);

	tcopy_delete(client, entry.tensor);
	return status;
}

static void send_small(tcopy_client *client)
{
	close(ends[0]);
	ck_assert_ok(save_zeros(client, 5 * MIB, NULL));
}

TEST_LOOP(pipes_and_sockets_serve_whether_they_block_or_not, 4)
{
	tcopy_load_options options = { .size = sizeof(options), .device = rig.device };
	uint64_t version = 0;
	pid_t child;
	int flags;

	open_ends(_i);
	flags = fcntl(ends[0], F_GETFL);
	child = rig_spawn(send_small);
	close(ends[1]);
	ck_assert_ok(tcopy_load_fd(rig.client, ends[0], "m", &options, &version));
	rig_join(child);

	ck_assert_uint_eq(version, 1);
	ck_assert_str_eq(summarise("m"), "w=0");
	ck_assert_int_eq(fcntl(ends[0], F_GETFL), flags);
	close(ends[0]);
}

/* This process's memory that is not shared with the daemon. */
static int64_t count_private_bytes(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	char line[256];

	ck_assert_ptr_nonnull(status);
	do
		ck_assert_ptr_nonnull(fgets(line, sizeof(line), status));
	while (strncmp(line, "RssAnon:", strlen("RssAnon:")) != 0);
	fclose(status);
	return strtoll(line + strlen("RssAnon:"), NULL, 10) * KIB;
}

/* The last report comes after the last byte, while the call still has its buffers. */
static bool check_growth(void *before, uint64_t done_bytes UNUSED, uint64_t total_bytes UNUSED)
{
	ck_assert_int_lt(count_private_bytes() - *(int64_t *)before, LARGE_BYTES / 2);
	return true;
}

static void send_large(tcopy_client *client)
{
	int64_t before = count_private_bytes();
	tcopy_save_options options = { .size = sizeof(options),
		                       .progress = check_growth,
		                       .context = &before };

	close(ends[0]);
	ck_assert_ok(save_zeros(client, LARGE_BYTES, &options));
}

HOST_TEST(neither_end_of_a_pipe_holds_a_copy_of_the_whole)
{
	int64_t before = count_private_bytes();
	tcopy_load_options options = { .size = sizeof(options),
		                       .progress = check_growth,
		                       .context = &before };
	pid_t child;

	open_ends(0);
	child = rig_spawn(send_large);
	close(ends[1]);
	ck_assert_ok(tcopy_load_fd(rig.client, ends[0], "m", &options, NULL));
	rig_join(child);
	close(ends[0]);
}

HOST_TEST(a_reader_that_has_gone_raises_no_signal)
{
	sigset_t signals;

	signal(SIGPIPE, SIG_DFL);
	for (int kind = 0; kind < 4; kind++) {
		open_ends(kind);
		close(ends[0]);
		ck_assert_refused(save_zeros(rig.client, 8, NULL), TCOPY_ERROR_SYSTEM,
		                  "the reader closed");
		close(ends[1]);
	}
	pthread_sigmask(SIG_BLOCK, NULL, &signals);
	ck_assert(!sigismember(&signals, SIGPIPE));
}

/* The first report comes before any wait. */
static bool stop_at_second(void *n_calls, uint64_t done_bytes UNUSED, uint64_t total_bytes UNUSED)
{
	return ++*(int *)n_calls < 2;
}

HOST_TEST(the_callback_cancels_a_wait_on_either_end)
{
	int n_calls;
	tcopy_load_options loading = { .size = sizeof(loading),
		                       .progress = stop_at_second,
		                       .context = &n_calls };
	tcopy_save_options saving = { .size = sizeof(saving),
		                      .progress = stop_at_second,
		                      .context = &n_calls };

	for (int kind = 0; kind < 4; kind++) {
		open_ends(kind);
		n_calls = 0;
		ck_assert_refused(save_zeros(rig.client, 8 * MIB, &saving), TCOPY_ERROR_CANCELLED,
		                  "cancelled");
		n_calls = 0;
		ck_assert_refused(tcopy_load_fd(rig.client, ends[0], "m", &loading, NULL),
		                  TCOPY_ERROR_CANCELLED, "cancelled");
		close_ends();
	}
}

HOST_TEST(a_descriptor_or_an_option_that_cannot_work_is_refused)
{
	tcopy_load_options once = { .size = sizeof(once), .once = 1 };
	tcopy_load_options variant = { .size = sizeof(variant), .variant = "fp16" };
	const tcopy_status invalid = TCOPY_ERROR_INVALID_ARGUMENT;

	open_ends(0);
	ck_assert_refused(tcopy_load_fd(rig.client, ends[0], "m", &once, NULL), invalid,
	                  "once does not go");
	ck_assert_refused(tcopy_load_fd(rig.client, ends[0], "m", &variant, NULL), invalid,
	                  "variant does not go");
	ck_assert_refused(tcopy_load_fd(rig.client, ends[1], "m", NULL, NULL), invalid,
	                  "not open for reading");
	ck_assert_refused(tcopy_save_fd(rig.client, ends[0], NULL, 0, NULL), invalid,
	                  "not open for writing");
	ck_assert_refused(tcopy_load_fd(rig.client, -1, "m", NULL, NULL), invalid, "descriptor -1");
	ck_assert_refused(tcopy_load(rig.client, "-", "m", NULL, NULL), TCOPY_ERROR_NOT_FOUND,
	                  "'-'");
	close_ends();
}
