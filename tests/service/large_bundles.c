/* Bundles whose manifests are descriptors, and whose work is done in chores and on a worker. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "tests/service/raw.h"
#include "tests/service/rig.h"

#define N_ENTRIES 20000

static tcopy_entry entries[N_ENTRIES];
static tcopy_bundle *inherited;

/* The key "7" is a storage of its own with the value 7. */
static void make_entries(void)
{
	tcopy_put_options options = { .size = sizeof(options), .device = rig.device };
	static tcopy_operand inputs[N_ENTRIES];
	static tcopy_tensor tensors[N_ENTRIES];
	static tcopy_array arrays[N_ENTRIES];
	static float values[N_ENTRIES];
	static char keys[N_ENTRIES][8];

	for (size_t i = 0; i < N_ENTRIES; i++) {
		values[i] = (float)i;
		arrays[i] = rig_array(&values[i], TCOPY_FLOAT32, 0, NULL);
		inputs[i].array = &arrays[i];
		snprintf(keys[i], sizeof(keys[i]), "%zu", i);
	}
	ck_assert_ok(tcopy_put(rig.client, inputs, N_ENTRIES, &options, tensors));
	for (size_t i = 0; i < N_ENTRIES; i++)
		entries[i] = (tcopy_entry){ keys[i], tensors[i] };
}

static tcopy_bundle *publish_and_open(void)
{
	tcopy_bundle *bundle;

	make_entries();
	ck_assert_ok(tcopy_publish(rig.client, "m", entries, N_ENTRIES, NULL, NULL));
	ck_assert_ok(tcopy_delete_all(rig.client));
	ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundle));
	return bundle;
}

static int64_t own_row(const char *field)
{
	return json_integer_value(json_object_get(rig_client_row(getpid()), field));
}

TEST(an_open_is_one_handle_and_an_entry_that_is_kept_holds_only_its_storage)
{
	tcopy_bundle *bundle = publish_and_open();
	tcopy_keys *keys = tcopy_bundle_keys(bundle);
	tcopy_tensor kept;

	ck_assert_int_eq(own_row("handles"), 1);
	ck_assert_int_eq(own_row("bytes"), 4 * N_ENTRIES);
	ck_assert_ok(tcopy_bundle_find(bundle, "19999", &kept));
	ck_assert_ok(tcopy_retain(rig.client, kept));
	ck_assert_int_eq(own_row("handles"), 2);
	ck_assert_ok(tcopy_unpublish(rig.client, "m"));
	ck_assert_int_eq(own_row("bytes_exclusive"), 4 * N_ENTRIES);
	tcopy_bundle_close(bundle);
	ck_assert_soon(rig_status("storages") == 1);
	ck_assert_floats(kept, 19999);

	ck_assert_uint_eq(tcopy_keys_count(keys), N_ENTRIES);
	ck_assert_str_eq(tcopy_keys_at(keys, 123), "123");
	ck_assert_ptr_null(tcopy_keys_at(keys, N_ENTRIES));
	ck_assert(tcopy_keys_contain(keys, "77") && !tcopy_keys_contain(keys, "077"));
	tcopy_keys_free(keys);
}

HOST_TEST(a_key_that_is_there_twice_fails_a_large_publish)
{
	make_entries();
	entries[N_ENTRIES - 1].key = "5";
	ck_assert_refused(tcopy_publish(rig.client, "m", entries, N_ENTRIES, NULL, NULL),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "the key '5' is there twice");
	ck_assert_int_eq(rig_status("names"), 0);
}

static void read_inherited(tcopy_client *client UNUSED)
{
	tcopy_tensor tensor;

	rig_checkpoint();
	ck_assert_ok(tcopy_bundle_find(inherited, "7", &tensor));
	ck_assert_floats(tensor, 7);
	ck_assert_floats(entries[N_ENTRIES - 1].tensor, N_ENTRIES - 1);
	tcopy_bundle_close(inherited);
}

HOST_TEST(a_child_keeps_all_that_its_parent_drops_right_after_the_fork)
{
	pid_t child;

	inherited = publish_and_open();
	make_entries();
	child = rig_fork(read_inherited);
	tcopy_bundle_close(inherited);
	ck_assert_ok(tcopy_unpublish(rig.client, "m"));
	ck_assert_ok(tcopy_delete_all(rig.client));
	rig_await_checkpoint();
	ck_assert_int_eq(rig_status("storages"), 2 * N_ENTRIES);
	rig_resume();
	rig_join(child);
}

TEST_LOOP(names_that_share_storages_still_do_after_restarts, !rig_shares_by_ipc())
{
	tcopy_bundle *bundle;
	tcopy_tensor tensor;

	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	make_entries();
	ck_assert_ok(tcopy_publish(rig.client, "all", entries, N_ENTRIES, NULL, NULL));
	ck_assert_ok(tcopy_publish(rig.client, "half", entries + N_ENTRIES / 2, N_ENTRIES / 2, NULL,
	                           NULL));
	rig_publish(rig.client, "one", entries[3].tensor);
	rig_crash();
	ck_assert_int_eq(rig_status("storages"), N_ENTRIES);
	ck_assert_ok(tcopy_unpublish(rig.client, "all"));
	ck_assert_soon(rig_status("storages") == N_ENTRIES / 2 + 1);
	rig_crash();

	ck_assert_floats(rig_open(rig.client, "one", false), 3);
	ck_assert_ok(tcopy_open(rig.client, "half", NULL, &bundle));
	ck_assert_ok(tcopy_bundle_find(bundle, "15000", &tensor));
	ck_assert_floats(tensor, 15000);
	tcopy_bundle_close(bundle);
}

HOST_TEST(twenty_thousand_small_names_survive_a_restart)
{
	size_t n_failures = 0;

	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	make_entries();
	for (size_t i = 0; i < N_ENTRIES; i++)
		n_failures += tcopy_publish(rig.client, entries[i].key, &entries[i], 1, NULL,
		                            NULL) != TCOPY_OK;
	ck_assert_uint_eq(n_failures, 0);
	rig_crash();
	ck_assert_int_eq(rig_status("names"), N_ENTRIES);
	ck_assert_floats(rig_open(rig.client, "19999", false), 19999);
	rig_restart(NULL);
}

HOST_TEST(a_client_cannot_change_a_manifest)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Open open = TCOPY__OPEN__INIT;

	tcopy_bundle_close(publish_and_open());
	raw_connect(true);
	open.name = wire_from_string("m");
	WIRE_SET_REQUEST(&request, OPEN, open, &open);
	raw_send(&request);
	ck_assert_int_eq(raw_receive()->kind_case, TCOPY__REPLY__KIND_BUNDLE);
	ck_assert_int_ge(raw.received_fd, 0);
	ck_assert_int_lt(pwrite(raw.received_fd, "x", 1, 0), 0);
	ck_assert_int_lt(ftruncate(raw.received_fd, 0), 0);
	ck_assert_ptr_eq(mmap(NULL, 1, PROT_WRITE, MAP_SHARED, raw.received_fd, 0), MAP_FAILED);
	close(raw.received_fd);
	raw_close();
}

TEST(a_token_works_for_as_long_as_a_name_holds_its_tensor)
{
	tcopy_tensor tensor = rig_count_on(rig.device, 2);
	char token[TCOPY_TOKEN_SIZE];

	ck_assert_ok(tcopy_share(rig.client, tensor, NULL, token));
	rig_publish(rig.client, "m", tensor);
	for (int round = 0; round < 3; round++) {
		ck_assert_ok(tcopy_attach(rig.client, token, &tensor));
		ck_assert_floats(tensor, 0, 1);
		ck_assert_ok(tcopy_delete_all(rig.client));
	}
	ck_assert_ok(tcopy_unpublish(rig.client, "m"));
	ck_assert_refused(tcopy_attach(rig.client, token, &tensor), TCOPY_ERROR_NOT_FOUND, "token");
}
