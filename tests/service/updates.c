/* Updates: new versions that share all that has not changed. */
#include <pthread.h>
#include <stdio.h>

#include "tests/service/memory_bound.h"
#include "tests/service/raw.h"

#define N_RACERS 4
#define N_ROUNDS 25
#define N_MANY 5000
#define N_LAYERS 64

static const float sevens[] = { 7, 7, 7, 7, 7, 7 };

static tcopy_status try_update(tcopy_client *client, const char *key, float value,
                               const tcopy_update_options *options)
{
	tcopy_array array = rig_array((float[]){ value, value }, TCOPY_FLOAT32, SHAPE(2));

	return tcopy_update(client, "m", &(tcopy_change){ key, { .array = &array } }, key != NULL,
	                    options, NULL);
}

/* Each letter is a key, of two floats. Those in @tied are one tensor. */
static void publish_letters(const char *letters, const char *tied)
{
	tcopy_tensor shared = rig_count_on(rig.device, 2);
	tcopy_entry entries[8];
	char keys[8][2] = { "" };

	for (size_t i = 0; letters[i]; i++) {
		keys[i][0] = letters[i];
		entries[i] = (tcopy_entry){ keys[i], strchr(tied, letters[i])
			                                     ? shared
			                                     : rig_count_on(rig.device, 2) };
	}
	ck_assert_ok(tcopy_publish(rig.client, "m", entries, strlen(letters), NULL, NULL));
	ck_assert_ok(tcopy_delete_all(rig.client));
}

static tcopy_tensor get(const char *key, bool writable)
{
	tcopy_open_options options = { .size = sizeof(options), .writable = writable };
	tcopy_bundle *bundle;
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_open(rig.client, "m", &options, &bundle));
	ck_assert_ok(tcopy_bundle_find(bundle, key, &tensor));
	ck_assert_ok(tcopy_retain(rig.client, tensor));
	tcopy_bundle_close(bundle);
	return tensor;
}

static tcopy_tensor_info describe(const char *key)
{
	return rig_describe(rig.client, get(key, false));
}

/* As in "a b | step=1". */
static const char *outline(void)
{
	static char text[256];
	const tcopy_metadatum *metadata;
	const tcopy_entry *entries;
	tcopy_bundle *bundle;
	char *end = text;
	size_t count;

	ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundle));
	entries = tcopy_bundle_entries(bundle, &count);
	for (size_t i = 0; i < count; i++)
		end += sprintf(end, "%s ", entries[i].key);
	end = stpcpy(end, "|");
	metadata = tcopy_bundle_metadata(bundle, &count);
	for (size_t i = 0; i < count; i++)
		end += sprintf(end, " %s=%s", metadata[i].key, metadata[i].value);
	tcopy_bundle_close(bundle);
	return text;
}

TEST(an_update_replaces_adds_and_removes_and_shares_the_rest)
{
	tcopy_update_options options = { .size = sizeof(options),
		                         .metadata = (tcopy_metadatum[]){ { "z", "1" },
		                                                          { "y", "1" } },
		                         .n_metadata = 2 };
	tcopy_tensor old_b;
	uint64_t storage;

	publish_letters("dcba", "");
	old_b = get("b", false);
	storage = describe("a").storage_id;
	ck_assert_ok(try_update(rig.client, "b", 7, &options));
	options.metadata = (tcopy_metadatum[]){ { "x", "2" }, { "z", "2" } };
	options.remove = ARGUMENTS("c", "c");
	options.n_remove = 2;
	ck_assert_ok(try_update(rig.client, "new", 8, &options));

	ck_assert_str_eq(outline(), "d b a new | z=2 y=1 x=2");
	ck_assert_floats(old_b, 0, 1);
	ck_assert_floats(get("b", true), 7, 7);
	ck_assert_floats(get("new", true), 8, 8);
	ck_assert_uint_eq(describe("a").storage_id, storage);
	ck_assert_str_eq(describe("new").device, rig.device);
	ck_assert(rig_describe(rig.client, get("a", true)).writable);
	ck_assert_ok(tcopy_delete_all(rig.client));
	ck_assert_soon(rig_status("storages") == 4);
}

TEST(tied_keys_are_replaced_together_unless_they_are_given)
{
	tcopy_array array = rig_array(sevens, TCOPY_FLOAT32, SHAPE(2));
	tcopy_array other = rig_array((float[]){ 9, 9 }, TCOPY_FLOAT32, SHAPE(2));
	tcopy_change changes[] = { { "c", { .array = &array } }, { "a", { .array = &other } } };
	tcopy_update_options options = { .size = sizeof(options),
		                         .remove = ARGUMENTS("e"),
		                         .n_remove = 1 };

	publish_letters("abcde", "abce");
	ck_assert_ok(tcopy_update(rig.client, "m", changes, 2, &options, NULL));
	ck_assert_str_eq(outline(), "a b c d |");
	ck_assert_floats(get("a", false), 9, 9);
	ck_assert_floats(get("b", false), 7, 7);
	ck_assert_floats(get("d", false), 0, 1);
	ck_assert_uint_eq(describe("b").storage_id, describe("c").storage_id);
}

TEST(a_replaced_key_keeps_its_form_and_its_place_unless_told_otherwise)
{
	tcopy_create_options create = {
		.size = sizeof(create), .device = rig.device, .mode = 0640, .strides = LIST(1, 2)
	};
	tcopy_entry entries[] = { { "w", { 0 } }, { "host", rig_count_on("cpu", 1) } };
	tcopy_array array = rig_array((float[]){ 0, 1, 2, 3, 4, 5 }, TCOPY_FLOAT32, SHAPE(2, 3));
	tcopy_change changes[] = { { "tied", { .array = &array } },
		                   { "w", { .array = &array } },
		                   { "host", { .array = &array } } };
	tcopy_put_options put = { .size = sizeof(put),
		                  .keep = ARGUMENTS("w", "host"),
		                  .n_keep = 2,
		                  .keep_strides = true };
	tcopy_update_options options = { .size = sizeof(options), .put = &put };
	tcopy_tensor_info info;

	ck_assert_ok(
		tcopy_create(rig.client, TCOPY_FLOAT64, SHAPE(2, 3), &create, &entries->tensor));
	ck_assert_ok(tcopy_publish(rig.client, "m", entries, 2, NULL, NULL));
	ck_assert_ok(tcopy_update(rig.client, "m", changes, 3, NULL, NULL));
	info = describe("w");
	ck_assert(info.dtype == TCOPY_FLOAT64 && info.mode == 0640 && info.strides[1] == 2);
	ck_assert_str_eq(info.device, rig.device);
	ck_assert_uint_eq(describe("tied").storage_id, info.storage_id);
	rig_check_mapped(rig.client, get("w", false), (double[]){ 0, 3, 1, 4, 2, 5 }, 48);
	info = describe("host");
	ck_assert(info.dtype == TCOPY_FLOAT32 && info.mode == 0600 && info.rank == 2);
	ck_assert_str_eq(info.device, "cpu");

	ck_assert_ok(tcopy_update(rig.client, "m", &changes[1], 1, &options, NULL));
	info = describe("w");
	ck_assert(info.dtype == TCOPY_FLOAT32 && info.mode == 0640 && info.strides[1] == 1);
}

TEST(a_tensor_is_shared_unless_that_would_make_the_name_read_only)
{
	tcopy_put_options put = { .size = sizeof(put), .copying = TCOPY_COPY_NEVER };
	tcopy_update_options options = { .size = sizeof(options), .put = &put };
	tcopy_change change = { .key = "a" };

	publish_letters("ab", "");
	change.input.tensor = get("b", false);
	ck_assert_refused(tcopy_update(rig.client, "m", &change, 1, &options, NULL),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "it is read-only");
	ck_assert_ok(tcopy_update(rig.client, "m", &change, 1, NULL, NULL));
	ck_assert_uint_ne(describe("a").storage_id, describe("b").storage_id);
	change.input.tensor = get("b", true);
	ck_assert_ok(tcopy_update(rig.client, "m", &change, 1, NULL, NULL));
	ck_assert_uint_eq(describe("a").storage_id, describe("b").storage_id);
}

HOST_TEST(a_refused_update_names_the_cause_and_changes_nothing)
{
	tcopy_update_options options = { .size = sizeof(options),
		                         .remove = ARGUMENTS("wieght"),
		                         .n_remove = 1 };
	tcopy_array array = rig_array(sevens, TCOPY_FLOAT32, SHAPE(2));
	tcopy_change twice[] = { { "a", { .array = &array } }, { "a", { .array = &array } } };

	ck_assert_refused(try_update(rig.client, "a", 1, NULL), TCOPY_ERROR_NOT_FOUND,
	                  "no name 'm'");
	publish_letters("a", "");
	ck_assert_ok(try_update(rig.client, "weight", 1, NULL));
	ck_assert_refused(try_update(rig.client, "a", 7, &options), TCOPY_ERROR_NOT_FOUND,
	                  "'m' has no key 'wieght'; did you mean 'weight'?");
	options.remove = ARGUMENTS("a");
	ck_assert_refused(try_update(rig.client, "a", 7, &options), TCOPY_ERROR_INVALID_ARGUMENT,
	                  "both changed and removed");
	options.if_version = &(uint64_t){ 1 };
	ck_assert_refused(try_update(rig.client, NULL, 7, &options), TCOPY_ERROR_CONFLICT,
	                  "at version 2, not 1");
	options = (tcopy_update_options){ .size = sizeof(options),
		                          .metadata = (tcopy_metadatum[]){ { "k", "1" },
		                                                           { "k", "2" } },
		                          .n_metadata = 2 };
	ck_assert_refused(try_update(rig.client, "a", 7, &options), TCOPY_ERROR_INVALID_ARGUMENT,
	                  "'k' twice");
	for (int i = 0; i < 2; i++) {
		ck_assert_refused(tcopy_update(rig.client, "m", twice, 2, NULL, NULL),
		                  TCOPY_ERROR_INVALID_ARGUMENT, "there twice");
		twice[0].key = twice[1].key = "new";
	}
	ck_assert_refused(tcopy_update(rig.client, "m", NULL, 1, NULL, NULL),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "changes is NULL");

	ck_assert_str_eq(outline(), "a weight |");
	ck_assert_int_eq(rig_status("storages"), 2);
	ck_assert_floats(get("a", false), 0, 1);
}

/* It counts in its own key, and in its own metadatum. Gives NULL for a success. */
static void *race(void *key)
{
	tcopy_update_options options = { .size = sizeof(options), .n_metadata = 1 };
	tcopy_client *client = NULL;
	tcopy_status status = tcopy_connect(NULL, &client);
	char text[16];

	options.metadata = &(tcopy_metadatum){ key, text };
	for (int round = 1; status == TCOPY_OK && round <= N_ROUNDS; round++) {
		snprintf(text, sizeof(text), "%d", round);
		status = try_update(client, key, (float)round, &options);
	}
	tcopy_disconnect(client);
	return status == TCOPY_OK ? NULL : strdup(tcopy_last_error());
}

TEST(updates_that_race_all_take_effect)
{
	static char keys[N_RACERS][2] = { "a", "b", "c", "d" };
	pthread_t threads[N_RACERS];
	tcopy_bundle *bundle;
	void *failure;

	publish_letters("abcd", "");
	for (int i = 0; i < N_RACERS; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, race, keys[i]), 0);
	for (int i = 0; i < N_RACERS; i++) {
		pthread_join(threads[i], &failure);
		ck_assert_msg(!failure, "%s", (char *)failure);
	}

	ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundle));
	ck_assert_uint_eq(tcopy_bundle_version(bundle), 1 + N_RACERS * N_ROUNDS);
	for (int i = 0; i < N_RACERS; i++) {
		ck_assert_floats(get(keys[i], false), N_ROUNDS, N_ROUNDS);
		ck_assert_str_eq(tcopy_bundle_metadata(bundle, NULL)[i].value, "25");
	}
	tcopy_bundle_close(bundle);
	ck_assert_soon(rig_status("storages") == N_RACERS);
}

HOST_TEST(an_ephemeral_name_stays_with_its_first_client)
{
	tcopy_publish_options options = { .size = sizeof(options), .ephemeral = true };
	tcopy_client *first = rig_connect(), *updater = rig_connect();

	ck_assert_ok(tcopy_publish(first, "m", NULL, 0, &options, NULL));
	ck_assert_ok(try_update(updater, "a", 7, NULL));
	tcopy_disconnect(updater);
	ck_assert_str_eq(outline(), "a |");
	tcopy_disconnect(first);
	ck_assert_int_eq(rig_status("names"), 0);
}

TEST_LOOP(a_large_name_is_updated_across_restarts, !rig_shares_by_ipc())
{
	tcopy_update_options options = { .size = sizeof(options),
		                         .remove = ARGUMENTS("2500"),
		                         .n_remove = 1 };
	static tcopy_change changes[N_MANY];
	static tcopy_array arrays[N_MANY];
	static float values[N_MANY];
	static char keys[N_MANY][8];

	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	publish_letters("a", "");
	for (size_t i = 0; i < N_MANY; i++) {
		values[i] = (float)i;
		arrays[i] = rig_array(&values[i], TCOPY_FLOAT32, 0, NULL);
		snprintf(keys[i], sizeof(keys[i]), "%zu", i);
		changes[i] = (tcopy_change){ keys[i], { .array = &arrays[i] } };
	}
	ck_assert_ok(tcopy_update(rig.client, "m", changes, N_MANY, NULL, NULL));
	rig_crash();
	ck_assert_ok(try_update(rig.client, "1500", 7, &options));
	rig_crash();

	ck_assert_int_eq(rig_status("storages"), N_MANY);
	ck_assert_floats(get("1500", true), 7, 7);
	for (size_t i = 99; i < N_MANY; i += 100)
		ck_assert_floats(get(keys[i], true), values[i]);
}

HOST_TEST(replacing_a_model_piece_by_piece_keeps_the_bound_on_memory)
{
	static float values[MIB];
	tcopy_change changes[N_LAYERS];
	tcopy_array arrays[N_LAYERS];
	char keys[N_LAYERS][16];
	int64_t counts[N_LAYERS];

	ck_assert_ok(tcopy_publish(rig.client, "m", NULL, 0, NULL, NULL));
	for (int i = 0; i < N_LAYERS; i++) {
		counts[i] = MIB - i;
		arrays[i] = rig_array(values, TCOPY_FLOAT32, 1, &counts[i]);
		snprintf(keys[i], sizeof(keys[i]), "%d", i);
		changes[i] = (tcopy_change){ keys[i], { .array = &arrays[i] } };
	}
	/* Each round leaves one more tensor behind, in the segment that it was made in. */
	for (size_t first = 0; first < 4; first++)
		ck_assert_ok(tcopy_update(rig.client, "m", changes + first, N_LAYERS - first, NULL,
		                          NULL));
	ck_assert_soon(rig_status("storages") == N_LAYERS && memory_is_within_bound());
}

ROOT_TEST(only_a_names_owner_adds_to_it)
{
	tcopy_update_options options = { .size = sizeof(options),
		                         .remove = ARGUMENTS("a"),
		                         .n_remove = 1 };
	tcopy_put_options put = { .size = sizeof(put), .mode = 0666 };
	tcopy_client *owner, *stranger;

	rig_admit_all_users();
	owner = rig_connect_as(1001, NULL);
	stranger = rig_connect_as(1002, NULL);
	ck_assert_ok(tcopy_publish(owner, "m", NULL, 0, NULL, NULL));
	ck_assert_ok(try_update(owner, "a", 1,
	                        &(tcopy_update_options){ .size = sizeof(options), .put = &put }));
	ck_assert_ok(try_update(owner, "b", 1, NULL));
	ck_assert_uint_eq(describe("b").mode, 0666);
	ck_assert_refused(try_update(rig.client, "b", 7, NULL), TCOPY_ERROR_PERMISSION_DENIED,
	                  "belongs to uid 1001");
	ck_assert_refused(try_update(stranger, NULL, 7, &options), TCOPY_ERROR_PERMISSION_DENIED,
	                  "belongs to uid 1001");
	ck_assert_ok(try_update(rig.client, NULL, 7, &options));
	tcopy_disconnect(stranger);
	tcopy_disconnect(owner);
}

static uint64_t raw_open(void)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Open open = TCOPY__OPEN__INIT;

	open.name = wire_from_string("m");
	WIRE_SET_REQUEST(&request, OPEN, open, &open);
	raw_send(&request);
	return raw_receive()->bundle->handle;
}

static void raw_keep(uint64_t base, uint32_t first, uint32_t count)
{
	Tcopy__Collect__Entry entry = TCOPY__COLLECT__ENTRY__INIT;
	Tcopy__Collect collect = TCOPY__COLLECT__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;

	entry.first_kept = first;
	entry.n_kept = count;
	collect.entries = &(Tcopy__Collect__Entry *){ &entry };
	collect.n_entries = 1;
	collect.base_handle = base;
	WIRE_SET_REQUEST(&request, COLLECT, collect, &collect);
	raw_send(&request);
}

HOST_TEST(kept_entries_are_checked_and_serve_only_to_replace_their_version)
{
	Tcopy__ReadBundle read = TCOPY__READ_BUNDLE__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Publish publish = TCOPY__PUBLISH__INIT;
	uint64_t base;

	publish_letters("ab", "");
	raw_connect(true);
	base = raw_open();
	raw_keep(0, 0, 1);
	raw_expect_error(ERROR_INVALID_ARGUMENT, "must name their base");
	raw_keep(base, UINT32_MAX, 2);
	raw_expect_error(ERROR_INVALID_ARGUMENT, "the base has 2 entries");
	raw_keep(base, 0, 5000);
	raw_expect_error(ERROR_LIMIT, "5000 entries");

	raw_keep(base, 0, 2);
	read.bundle = publish.bundle = raw_receive()->bundle->handle;
	WIRE_SET_REQUEST(&request, READ_BUNDLE, read_bundle, &read);
	raw_send(&request);
	ck_assert(!raw_receive()->bundle->writable);
	publish.name = wire_from_string("other");
	WIRE_SET_REQUEST(&request, PUBLISH, publish, &publish);
	raw_send(&request);
	raw_expect_error(ERROR_CONFLICT, "'other' is not at the version");

	publish_letters("c", "");
	publish.name = wire_from_string("m");
	raw_send(&request);
	raw_expect_error(ERROR_CONFLICT, "'m' is not at the version");
	raw_keep(base, 0, 2);
	raw_expect_error(ERROR_CONFLICT, "'m' is not at the version");
	raw_close();
}
