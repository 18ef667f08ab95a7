/* Where copies between tensors run, and that the promises hold there too. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/service/rig.h"

static tcopy_mapping *map(tcopy_tensor tensor)
{
	tcopy_mapping *mapping;

	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	return mapping;
}

static tcopy_pair pair_of(tcopy_tensor destination, tcopy_tensor source)
{
	return (tcopy_pair){ .destination.tensor = destination, .source.tensor = source };
}

static void stop_daemon(void)
{
	kill(rig.daemon, SIGSTOP);
	ck_assert_int_eq(waitpid(rig.daemon, NULL, WUNTRACED), rig.daemon);
}

static bool give_up(void *context UNUSED, uint64_t done UNUSED, uint64_t total UNUSED)
{
	return false;
}

/* Gives a read-only handle on 0, 1, 2 and so on, which this client has never mapped. */
static tcopy_tensor open_count(int64_t count)
{
	tcopy_tensor tensor;

	rig_publish(rig.client, "count", rig_count_on(rig.device, count));
	tensor = rig_open(rig.client, "count", false);
	ck_assert_ok(tcopy_unpublish(rig.client, "count"));
	return tensor;
}

TEST(mapped_tensors_are_copied_while_the_daemon_is_stopped)
{
	tcopy_tensor source = rig_count_on(rig.device, 3);
	tcopy_tensor first = rig_create(rig.client, TCOPY_INT8, SHAPE(3));
	tcopy_tensor second = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2, 3));
	tcopy_mapping *mappings[] = { map(source), map(first), map(second) };
	tcopy_pair pairs[] = { pair_of(first, source), pair_of(second, first) };

	stop_daemon();
	ck_assert_ok(tcopy_copy(rig.client, second, source, NULL));
	rig_check_mapped(rig.client, second, (float[]){ 0, 1, 2, 0 }, 4 * sizeof(float));
	ck_assert_ok(tcopy_copy_many(rig.client, pairs, 2, NULL));
	kill(rig.daemon, SIGCONT);

	ck_assert_floats(second, 0, 1, 2, 0, 1, 2);
	rig_check_mapped(rig.client, first, (int8_t[]){ 0, 1, 2 }, 3);
	for (size_t i = 0; i < ARRAY_SIZE(mappings); i++)
		tcopy_unmap(mappings[i]);
}

HOST_TEST(a_first_copy_maps_nothing_and_a_second_maps_its_tensors)
{
	tcopy_client *client = rig_connect();
	tcopy_tensor source = rig_create(client, TCOPY_UINT8, SHAPE(9 * MIB));
	tcopy_tensor destination = rig_create(client, TCOPY_UINT8, SHAPE(9 * MIB));
	tcopy_pair pairs[] = { pair_of(destination, source), pair_of(source, destination) };

	ck_assert_ok(tcopy_copy_many(client, pairs, 2, NULL));
	ck_assert_int_eq(rig_count_mappings(getpid(), "memfd:tcopy"), 0);
	ck_assert_ok(tcopy_copy(client, destination, source, NULL));
	ck_assert_int_gt(rig_count_mappings(getpid(), "memfd:tcopy"), 0);

	ck_assert_ok(tcopy_delete_all(client));
	ck_assert_soon(rig_count_mappings(getpid(), "memfd:tcopy") == 0);
	tcopy_disconnect(client);
}

TEST(a_process_that_has_no_context_starts_none_for_its_copies)
{
	tcopy_tensor source = rig_create(rig.client, TCOPY_UINT8, SHAPE(3));
	tcopy_tensor destination = rig_create(rig.client, TCOPY_UINT8, SHAPE(3));

	for (int i = 0; i < 3; i++)
		ck_assert_ok(tcopy_copy(rig.client, destination, source, NULL));
	ck_assert(!rig_driver_is_loaded());
}

TEST(a_mapped_read_only_tensor_is_still_refused_as_a_destination)
{
	tcopy_tensor read_only = open_count(2);
	tcopy_tensor zeros = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2));
	tcopy_mapping *mappings[] = { map(read_only), map(zeros) };

	ck_assert_refused(tcopy_copy(rig.client, read_only, zeros, NULL),
	                  TCOPY_ERROR_PERMISSION_DENIED, "read-only");
	ck_assert_floats(read_only, 0, 1);
	tcopy_unmap(mappings[0]);
	tcopy_unmap(mappings[1]);
}

TEST(an_overlap_is_seen_through_a_read_only_mapping_of_the_same_storage)
{
	tcopy_tensor whole = rig_count_on(rig.device, 4);
	tcopy_tensor square = rig_view(rig.client, whole, SHAPE(2, 2), NULL, 0);
	tcopy_mapping *mappings[2];
	tcopy_tensor turned;

	rig_publish(rig.client, "a", whole);
	turned = rig_view(rig.client, rig_open(rig.client, "a", false), SHAPE(2, 2), LIST(1, 2), 0);
	mappings[0] = map(square);
	mappings[1] = map(turned);
	ck_assert_ok(tcopy_copy(rig.client, square, turned, NULL));
	ck_assert_floats(whole, 0, 2, 1, 3);
	tcopy_unmap(mappings[0]);
	tcopy_unmap(mappings[1]);
	ck_assert_ok(tcopy_unpublish(rig.client, "a"));
}

HOST_TEST(a_long_copy_between_mapped_tensors_can_still_be_interrupted)
{
	tcopy_tensor source = rig_count_on("cpu", 1);
	tcopy_tensor destination = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(65 * MIB));
	tcopy_mapping *mapping = map(destination);

	stop_daemon();
	tcopy_set_interrupt((tcopy_interrupt){ give_up, NULL });
	ck_assert_refused(tcopy_copy(rig.client, destination, source, NULL), TCOPY_ERROR_CANCELLED,
	                  "");
	tcopy_set_interrupt((tcopy_interrupt){ 0 });
	kill(rig.daemon, SIGCONT);
	tcopy_unmap(mapping);
}

HOST_TEST(a_copy_here_waits_for_an_earlier_one_in_the_daemon)
{
	tcopy_tensor source = rig_count_on("cpu", 2);
	tcopy_tensor middle = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2));
	tcopy_tensor last = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2));
	tcopy_mapping *mapping = map(last);

	stop_daemon();
	tcopy_fence_free(rig_copy_async(pair_of(middle, source), NULL));
	tcopy_set_interrupt((tcopy_interrupt){ give_up, NULL });
	ck_assert_refused(tcopy_copy(rig.client, last, middle, NULL), TCOPY_ERROR_CANCELLED, "");
	tcopy_set_interrupt((tcopy_interrupt){ 0 });
	kill(rig.daemon, SIGCONT);

	ck_assert_ok(tcopy_copy(rig.client, last, middle, NULL));
	ck_assert_floats(last, 0, 1);
	tcopy_unmap(mapping);
}

/* The stand-in runs queued work only when it is waited for. */
TEST_LOOP(a_copy_is_queued_in_the_callers_stream_even_if_the_caller_gives_up,
          rig_has_standin() ? 2 : 0)
{
	tcopy_tensor source = rig_create(rig.client, TCOPY_UINT8, SHAPE(2));
	tcopy_tensor destination = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2));
	tcopy_copy_options options = { .size = sizeof(options), .stream = rig_stream_new() };
	tcopy_mapping *mappings[] = { map(source), map(destination) };
	void *elements = tcopy_mapping_data(mappings[0]);

	/* The first cast loads the kernels. */
	ck_assert_ok(tcopy_copy(rig.client, destination, source, NULL));
	rig_stream_hold(options.stream);
	rig_stream_fill(options.stream, elements, 7, 2);
	if (_i == 0) {
		tcopy_fence_free(rig_copy_async(pair_of(destination, source), options.stream));
	} else {
		tcopy_set_interrupt((tcopy_interrupt){ give_up, NULL });
		ck_assert_refused(tcopy_copy(rig.client, destination, source, &options),
		                  TCOPY_ERROR_CANCELLED, "");
		tcopy_set_interrupt((tcopy_interrupt){ 0 });
	}
	rig_stream_fill(options.stream, elements, 9, 2);
	rig_stream_release(options.stream);

	ck_assert_floats(destination, 7, 7);
	ck_assert_ok(tcopy_stream_wait(rig.client, rig.device, options.stream));
	tcopy_unmap(mappings[0]);
	tcopy_unmap(mappings[1]);
	rig_stream_free(options.stream);
}
