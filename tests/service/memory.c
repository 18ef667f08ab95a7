/* Reserved memory follows used memory, and one user's is kept from another. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/service/memory_bound.h"
#include "tests/service/raw.h"

#define N_WEIGHTS 25

/* A model of N_WEIGHTS tensors and a step of @step_bytes, made by one put. The step comes last. */
static void put_model(int64_t weight_bytes, int64_t step_bytes, tcopy_tensor *tensors)
{
	tcopy_put_options options = { .size = sizeof(options), .device = rig.device };
	tcopy_operand inputs[N_WEIGHTS + 1] = { 0 };
	tcopy_array weight = rig_array("w", TCOPY_UINT8, 1, &weight_bytes);
	tcopy_array step = rig_array("s", TCOPY_UINT8, 1, &step_bytes);
	static const char distinct[N_WEIGHTS] = "w";
	tcopy_array weights[N_WEIGHTS];

	weight.strides = step.strides = LIST(0);
	for (size_t i = 0; i < N_WEIGHTS; i++) {
		weights[i] = weight;
		weights[i].data = (void *)&distinct[i];
		inputs[i].array = &weights[i];
	}
	inputs[N_WEIGHTS].array = &step;
	ck_assert_ok(tcopy_put(rig.client, inputs, N_WEIGHTS + 1, &options, tensors));
}

static void publish_model(const char *name, int64_t weight_bytes, int64_t step_bytes)
{
	tcopy_tensor tensors[N_WEIGHTS + 1];
	tcopy_entry entries[N_WEIGHTS + 1];
	char keys[N_WEIGHTS][8];

	put_model(weight_bytes, step_bytes, tensors);
	for (size_t i = 0; i < N_WEIGHTS; i++) {
		snprintf(keys[i], sizeof(keys[i]), "w%zu", i);
		entries[i] = (tcopy_entry){ keys[i], tensors[i] };
	}
	entries[N_WEIGHTS] = (tcopy_entry){ "step", tensors[N_WEIGHTS] };
	ck_assert_ok(tcopy_publish(rig.client, name, entries, N_WEIGHTS + 1, NULL, NULL));
	for (size_t i = 0; i <= N_WEIGHTS; i++)
		ck_assert_ok(tcopy_delete(rig.client, tensors[i]));
}

/* On the host the second size shares the weights' segment, which is trimmed around it. */
TEST_LOOP(a_small_tensor_that_is_kept_of_each_version_pins_no_version, 2)
{
	int64_t step_bytes = _i ? 5000 : 8;
	tcopy_tensor steps[10];

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		tcopy_bundle *bundle;

		publish_model("m", rig.on_gpu ? MIB : 4 * MIB, step_bytes);
		ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundle));
		ck_assert_ok(tcopy_bundle_find(bundle, "step", &steps[i]));
		ck_assert_ok(tcopy_retain(rig.client, steps[i]));
		tcopy_bundle_close(bundle);
	}
	ck_assert_int_eq(rig_status("storages"), N_WEIGHTS + ARRAY_SIZE(steps));
	ck_assert_soon(memory_is_within_bound());
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		rig_check_mapped(rig.client, steps[i], "ssssssss", 8);
}

TEST_LOOP(a_small_name_does_not_pin_the_large_one_before_it, 2)
{
	publish_model("large", rig.on_gpu ? 4 * MIB + 1000 : 16 * MIB + 1000, 8);
	rig_publish(rig.client, "small", rig_count_on(rig.device, _i ? 2000 : 2));
	ck_assert_ok(tcopy_unpublish(rig.client, "large"));
	ck_assert_soon(memory_is_within_bound());
	rig_check_mapped(rig.client, rig_open(rig.client, "small", false), (float[]){ 0, 1 }, 8);
}

HOST_TEST(free_pages_go_at_once_for_a_request_that_would_be_refused)
{
	tcopy_tensor tensors[N_WEIGHTS + 1];

	rig_restart(ARGUMENTS("--memory-limit", "cpu=128M"));
	put_model(4 * MIB, 5000, tensors);
	for (size_t i = 1; i < N_WEIGHTS; i++)
		ck_assert_ok(tcopy_delete(rig.client, tensors[i]));
	rig_create(rig.client, TCOPY_UINT8, SHAPE(120 * MIB));
	ck_assert_int_le(memory_count_resident(), rig_bytes_reserved());
	rig_check_mapped(rig.client, tensors[0], "wwww", 4);
	rig_check_mapped(rig.client, tensors[N_WEIGHTS], "ssss", 4);
}

HOST_TEST(scratch_memory_beside_a_name_goes_after_a_restart)
{
	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	for (int round = 0; round < 10; round++) {
		tcopy_tensor tensors[N_WEIGHTS + 1];
		char name[16];

		put_model(8 * MIB, round % 2 ? 5000 : 32, tensors);
		snprintf(name, sizeof(name), "%d", round);
		rig_publish(rig.client, name, tensors[N_WEIGHTS]);
		rig_crash();
		tcopy_disconnect(rig.client);
		rig.client = rig_connect();
	}
	ck_assert_soon(memory_is_within_bound());
	ck_assert_int_le(memory_count_resident(), rig_bytes_reserved());
	rig_check_mapped(rig.client, rig_open(rig.client, "9", false), "ssss", 4);
}

HOST_TEST(no_page_goes_from_under_a_mapping_from_before_a_restart)
{
	tcopy_create_options options = { .size = sizeof(options) };
	tcopy_tensor tensors[N_WEIGHTS + 1], large;
	tcopy_mapping *mapping;

	rig_restart(ARGUMENTS("--supervise", "--memory-limit", "cpu=128M", "--log-level", "error"));
	put_model(4 * MIB, 5000, tensors);
	rig_publish(rig.client, "step", tensors[N_WEIGHTS]);
	ck_assert_ok(tcopy_map(rig.client, tensors[0], &mapping));
	rig_crash();

	ck_assert_refused(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(120 * MIB), &options, &large),
	                  TCOPY_ERROR_OUT_OF_MEMORY, "under an earlier daemon");
	ck_assert_bytes(tcopy_mapping_data(mapping), "wwww", 4);
	tcopy_unmap(mapping);
	ck_assert_soon(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(120 * MIB), &options, &large) ==
	               TCOPY_OK);
	rig_check_mapped(rig.client, rig_open(rig.client, "step", false), "ssss", 4);
}

HOST_TEST(pages_that_have_gone_back_do_not_count_again_after_a_restart)
{
	tcopy_tensor tensors[N_WEIGHTS + 1];
	tcopy_mapping *mapping;

	rig_restart(ARGUMENTS("--supervise", "--memory-limit", "cpu=128M", "--log-level", "error"));
	put_model(4 * MIB, 5000, tensors);
	rig_publish(rig.client, "step", tensors[N_WEIGHTS]);
	rig_publish(rig.client, "weight", tensors[0]);
	ck_assert_ok(tcopy_map(rig.client, tensors[N_WEIGHTS], &mapping));
	ck_assert_ok(tcopy_delete_all(rig.client));
	rig_create(rig.client, TCOPY_UINT8, SHAPE(120 * MIB));
	rig_crash();
	rig_create(rig.client, TCOPY_UINT8, SHAPE(120 * MIB));
	ck_assert_int_eq(memory_count_resident(), rig_bytes_reserved());
	ck_assert_bytes(tcopy_mapping_data(mapping), "ssss", 4);

	/* Nor are they refunded twice. */
	tcopy_unmap(mapping);
	ck_assert_ok(tcopy_unpublish(rig.client, "weight"));
	ck_assert_soon(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(6 * MIB), NULL, tensors) ==
	               TCOPY_OK);
	ck_assert_int_eq(memory_count_resident(), rig_bytes_reserved());
}

static void run_sleep(tcopy_client *client UNUSED)
{
	execlp("sleep", "sleep", "1000", NULL);
}

HOST_TEST(a_child_that_has_called_exec_pins_nothing)
{
	tcopy_mapping *mappings[26];
	pid_t children[26];

	rig_need_pidfd();
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		int64_t n_clients = rig_status("clients");

		ck_assert_ok(tcopy_map(rig.client, rig_count_on("cpu", 8), &mappings[i]));
		children[i] = rig_fork(run_sleep);
		ck_assert_soon(rig_status("clients") == n_clients && !rig_client_row(children[i]));
	}
	ck_assert_int_eq(rig_bytes_reserved(), 2 * MIB);
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		rig_kill(children[i]);
		tcopy_unmap(mappings[i]);
	}
}

static void let_go_and_stop(tcopy_client *client)
{
	rig_check_mapped(client, rig_open(client, "m", false), "", 1);
	ck_assert_ok(tcopy_delete_all(client));
	raise(SIGSTOP);
}

TEST(a_reader_that_lets_go_and_is_stopped_pins_nothing_or_is_named)
{
	tcopy_create_options options = { .size = sizeof(options), .device = rig.device };
	char limit[64], named[32];
	tcopy_tensor tensor;
	tcopy_status status;
	pid_t reader;

	snprintf(limit, sizeof(limit), "%s=64M", rig.device_name);
	rig_restart(ARGUMENTS("--memory-limit", limit));
	rig_publish(rig.client, "m", rig_create(rig.client, TCOPY_UINT8, SHAPE(40 * MIB)));
	reader = rig_spawn(let_go_and_stop);
	ck_assert_int_eq(waitpid(reader, NULL, WUNTRACED), reader);
	ck_assert_ok(tcopy_unpublish(rig.client, "m"));
	ck_assert_ok(tcopy_delete_all(rig.client));

	status = tcopy_create(rig.client, TCOPY_UINT8, SHAPE(64 * MIB), &options, &tensor);
	snprintf(named, sizeof(named), "pid %d ", reader);
	if (rig.on_gpu) {
		ck_assert_refused(status, TCOPY_ERROR_OUT_OF_MEMORY,
		                  "40.0 MiB free but still mapped");
		ck_assert_contains(tcopy_last_error(), named);
		ck_assert_int_eq(json_integer_value(
					 json_object_get(rig_client_row(reader), "bytes_stranded")),
		                 40 * MIB);
	} else {
		ck_assert_ok(status);
		ck_assert_int_eq(memory_count_resident_in(reader), 0);
	}
	rig_kill(reader);
}

static tcopy_mapping *inherited;

static void hang_up_and_read(tcopy_client *client UNUSED)
{
	closefrom(3);
	raise(SIGSTOP);
	_exit(*(const float *)tcopy_mapping_data(inherited) != 1);
}

HOST_TEST(a_segment_that_is_freed_keeps_its_pages_for_a_child_that_hung_up)
{
	tcopy_tensor tensor = rig_view(rig.client, rig_count_on("cpu", 2), SHAPE(1), NULL, 1);
	tcopy_mapping *idle;
	tcopy_client *other = rig_connect();
	char token[TCOPY_TOKEN_SIZE];
	pid_t child;

	ck_assert_ok(tcopy_map(rig.client, tensor, &inherited));
	child = rig_fork(hang_up_and_read);
	ck_assert_int_eq(waitpid(child, NULL, WUNTRACED), child);
	ck_assert_soon(rig_status("clients") == 2);
	ck_assert_ok(tcopy_share(rig.client, tensor, NULL, token));
	ck_assert_ok(tcopy_attach(other, token, &tensor));
	ck_assert_ok(tcopy_map(other, tensor, &idle));
	tcopy_unmap(idle);
	tcopy_unmap(inherited);
	ck_assert_ok(tcopy_delete_all(other));
	ck_assert_ok(tcopy_delete_all(rig.client));
	/* The two leases that are known come back one after the other. */
	ck_assert_soon(rig_bytes_reserved() == 0);
	kill(child, SIGCONT);
	rig_join(child);
	tcopy_disconnect(other);
}

static tcopy_tensor create_filled(tcopy_client *client, const char *sixteen_bytes)
{
	tcopy_create_options options = { .size = sizeof(options), .mode = 0644 };
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_create(client, TCOPY_UINT8, SHAPE(16), &options, &tensor));
	rig_write(client, tensor, sixteen_bytes);
	return tensor;
}

HOST_TEST(a_segment_that_others_may_map_holds_one_requests_tensors_alone)
{
	char found[8192], expected[8192] = "the published one";

	ck_assert_ok(tcopy_delete(rig.client, create_filled(rig.client, "a deleted secret")));
	create_filled(rig.client, "an earlier secret");
	rig_publish(rig.client, "open", create_filled(rig.client, expected));
	create_filled(rig.client, "a later secret..");
	expected[16] = '\0';

	raw_connect(true);
	raw_ask_for_memory("open", 1);
	ck_assert_uint_eq(raw_receive()->exported->bytes, getpagesize());
	ck_assert_int_eq(pread(raw.received_fd, found, sizeof(found), 0), MIN(getpagesize(), 8192));
	ck_assert_bytes(found, expected, MIN(getpagesize(), 8192));
	close(raw.received_fd);
	raw_close();
}

ROOT_TEST(publishing_another_users_tensors_gives_the_publisher_its_own)
{
	tcopy_client *owner, *publisher, *stranger;
	tcopy_tensor original, opened;
	tcopy_tensor_info info;
	tcopy_bundle *bundle;

	rig_admit_all_users();
	owner = rig_connect_as(1001, NULL);
	publisher = rig_connect_as(1002, NULL);
	stranger = rig_connect_as(1003, NULL);
	original = create_filled(owner, "the first values");
	rig_publish(owner, "a", original);
	opened = rig_open(publisher, "a", false);
	ck_assert_ok(tcopy_publish(publisher, "b",
	                           (tcopy_entry[]){ { "x", opened }, { "y", opened } }, 2, NULL,
	                           NULL));
	rig_write(owner, original, "the later values");

	ck_assert_refused(tcopy_open(stranger, "b", NULL, &bundle), TCOPY_ERROR_PERMISSION_DENIED,
	                  "may not read");
	ck_assert_ok(tcopy_open(publisher, "b", NULL, &bundle));
	ck_assert_ok(tcopy_bundle_find(bundle, "y", &opened));
	info = rig_describe(publisher, opened);
	ck_assert(info.owner == 1002 && info.mode == 0600);
	ck_assert_int_eq(rig_status("storages"), 2);
	rig_check_mapped(publisher, opened, "the first values", 16);
	tcopy_bundle_close(bundle);
	tcopy_disconnect(owner);
	tcopy_disconnect(publisher);
	tcopy_disconnect(stranger);
}

HOST_TEST(a_handle_from_before_a_restart_does_not_read_through_a_later_mapping)
{
	tcopy_tensor tensors[N_WEIGHTS + 1], stale;
	tcopy_mapping *mapping;
	char found[4] = "";
	tcopy_array array = rig_array(found, TCOPY_UINT8, SHAPE(4));

	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	put_model(MIB, 5000, tensors);
	rig_publish(rig.client, "step", tensors[N_WEIGHTS]);
	tcopy_disconnect(rig.client);
	rig.client = rig_connect();
	stale = rig_view(rig.client, rig_open(rig.client, "step", false), SHAPE(4), NULL, 0);
	rig_crash();

	rig_check_mapped(rig.client, rig_open(rig.client, "step", false), "ssss", 4);
	ck_assert_refused(tcopy_map(rig.client, stale, &mapping), TCOPY_ERROR_DISCONNECTED,
	                  "restarted");
	ck_assert_refused(tcopy_read(rig.client, &array, stale, NULL), TCOPY_ERROR_DISCONNECTED,
	                  "restarted");
}

static void drop_an_earlier_mapping_and_hang_up(tcopy_client *client)
{
	tcopy_tensor tensor = rig_open(client, "m", false);
	tcopy_mapping *earlier, *later;
	char *json;

	ck_assert_ok(tcopy_map_copy_on_write(client, &tensor, 1, &earlier));
	rig_checkpoint();
	ck_assert_soon(tcopy_report_status(client, &json) == TCOPY_OK);
	ck_assert_ok(tcopy_map(client, rig_open(client, "m", false), &later));
	tcopy_unmap(earlier);
	ck_assert_ok(tcopy_unpublish(client, "m"));
	closefrom(3);
	raise(SIGSTOP);
	_exit(((const float *)tcopy_mapping_data(later))[1] != 1);
}

HOST_TEST(unmapping_what_an_earlier_daemon_gave_does_not_end_a_later_lease)
{
	pid_t reader;

	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	rig_publish(rig.client, "m", rig_count_on("cpu", 2));
	tcopy_disconnect(rig.client);
	rig.client = rig_connect();
	reader = rig_spawn(drop_an_earlier_mapping_and_hang_up);
	rig_await_checkpoint();
	rig_crash();
	rig_check_mapped(rig.client, rig_open(rig.client, "m", false), "", 1);
	rig_resume();
	ck_assert_int_eq(waitpid(reader, NULL, WUNTRACED), reader);
	ck_assert_soon(rig_status("clients") == 1);
	ck_assert_ok(tcopy_delete_all(rig.client));
	ck_assert_soon(rig_bytes_reserved() == 0);
	kill(reader, SIGCONT);
	rig_join(reader);
}

/* The system call runs no handlers, so the daemon never hears of this child. */
static void leave_a_mapping_to_a_child(tcopy_client *client)
{
	ck_assert_ok(tcopy_map(client, rig_count_on("cpu", 2), &inherited));
	if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) {
		closefrom(3);
		while (access("go on", F_OK) < 0)
			usleep(1000);
		_exit(creat(((const float *)tcopy_mapping_data(inherited))[1] == 1 ? "kept"
		                                                                   : "lost",
		            0600) < 0);
	}
	_exit(0);
}

HOST_TEST(memory_that_an_unknown_child_maps_is_not_reused_when_its_parent_dies)
{
	rig_create(rig.client, TCOPY_UINT8, SHAPE(1));
	rig_join(rig_spawn(leave_a_mapping_to_a_child));
	ck_assert_soon(rig_status("storages") == 1);
	for (int i = 0; i < 100; i++)
		rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2));
	close(creat("go on", 0600));
	ck_assert_soon(access("kept", F_OK) == 0 || access("lost", F_OK) == 0);
	ck_assert_int_eq(access("kept", F_OK), 0);
}

HOST_TEST(more_gaps_than_one_job_takes_all_go_back)
{
	static tcopy_tensor tensors[4000];

	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++)
		tensors[i] = rig_create(rig.client, TCOPY_UINT8, SHAPE(i % 2 ? 2 * KIB : 62 * KIB));
	for (size_t i = 0; i < ARRAY_SIZE(tensors); i += 2)
		ck_assert_ok(tcopy_delete(rig.client, tensors[i]));
	ck_assert_soon(memory_is_within_bound() && memory_count_resident() <= rig_bytes_reserved());
}

HOST_TEST(cached_segments_that_serve_smaller_tensors_keep_the_bound)
{
	for (int i = 0; i < 40; i++)
		rig_create(rig.client, TCOPY_UINT8, SHAPE(12 * MIB));
	ck_assert_ok(tcopy_delete_all(rig.client));
	for (int i = 0; i < 40; i++)
		rig_create(rig.client, TCOPY_UINT8, SHAPE(8 * MIB + 1));
	ck_assert_soon(memory_is_within_bound());
}
