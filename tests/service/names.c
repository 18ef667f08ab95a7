/* Names, their versions, and who may use them. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/service/rig.h"

static uint64_t publish_text(const char *name, const char *text)
{
	tcopy_entry entry = { "w", rig_create(rig.client, TCOPY_UINT8, SHAPE(3)) };
	uint64_t version;

	rig_write(rig.client, entry.tensor, text);
	ck_assert_ok(tcopy_publish(rig.client, name, &entry, 1, NULL, &version));
	ck_assert_ok(tcopy_delete(rig.client, entry.tensor));
	return version;
}

TEST(a_reader_keeps_its_version_until_it_lets_go)
{
	tcopy_bundle *bundle;
	tcopy_tensor tensor;

	ck_assert_uint_eq(publish_text("m", "old"), 1);
	ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundle));
	ck_assert_uint_eq(publish_text("m", "new"), 2);

	ck_assert_uint_eq(tcopy_bundle_version(bundle), 1);
	ck_assert_ok(tcopy_bundle_find(bundle, "w", &tensor));
	rig_check_mapped(rig.client, tensor, "old", 3);
	ck_assert_refused(tcopy_bundle_find(bundle, "x", &tensor), TCOPY_ERROR_NOT_FOUND,
	                  "'m' has no key 'x'");
	ck_assert_int_eq(rig_bytes_used(), 6);
	tcopy_bundle_close(bundle);
	ck_assert_int_eq(rig_bytes_used(), 3);
	rig_check_mapped(rig.client, rig_open(rig.client, "m", false), "new", 3);
}

HOST_TEST(a_version_never_goes_back)
{
	publish_text("m", "one");
	publish_text("m", "two");
	ck_assert_ok(tcopy_unpublish(rig.client, "m"));
	ck_assert_refused(tcopy_unpublish(rig.client, "m"), TCOPY_ERROR_NOT_FOUND, "no name 'm'");
	ck_assert_uint_eq(publish_text("m", "new"), 3);
}

static tcopy_status publish_if(uint64_t version)
{
	tcopy_publish_options options = { .size = sizeof(options), .if_version = &version };

	return tcopy_publish(rig.client, "m", NULL, 0, &options, NULL);
}

HOST_TEST(a_conditional_publish_needs_the_version_that_it_names)
{
	ck_assert_refused(publish_if(1), TCOPY_ERROR_CONFLICT, "'m' is absent, not at version 1");
	ck_assert_ok(publish_if(0));
	ck_assert_refused(publish_if(0), TCOPY_ERROR_CONFLICT, "'m' exists already, at version 1");
	ck_assert_ok(publish_if(1));
	ck_assert_refused(publish_if(1), TCOPY_ERROR_CONFLICT, "'m' is at version 2, not 1");
	ck_assert_uint_eq(publish_text("m", "new"), 3);
}

static bool is_current(const tcopy_bundle *bundle)
{
	bool current;

	ck_assert_ok(tcopy_bundle_is_current(bundle, &current));
	return current;
}

HOST_TEST(a_bundle_is_current_until_its_name_moves_on_or_goes)
{
	tcopy_bundle *bundles[2];

	publish_text("m", "one");
	ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundles[0]));
	publish_text("other", "one");
	ck_assert(is_current(bundles[0]));
	publish_text("m", "two");
	ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundles[1]));
	ck_assert(!is_current(bundles[0]) && is_current(bundles[1]));
	ck_assert_ok(tcopy_unpublish(rig.client, "m"));
	ck_assert(!is_current(bundles[1]));
	publish_text("m", "new");
	ck_assert(!is_current(bundles[0]) && !is_current(bundles[1]));
	tcopy_bundle_close(bundles[0]);
	tcopy_bundle_close(bundles[1]);
}

static void publish_ephemeral(tcopy_client *client, const char *name)
{
	tcopy_publish_options options = { .size = sizeof(options), .ephemeral = true };
	tcopy_entry entry = { "w", rig_create(client, TCOPY_UINT8, SHAPE(3)) };

	ck_assert_ok(tcopy_publish(client, name, &entry, 1, &options, NULL));
}

static void publish_three_ephemerals(tcopy_client *client)
{
	publish_ephemeral(client, "goes");
	publish_ephemeral(client, "goes");
	publish_ephemeral(client, "replaced");
	publish_ephemeral(client, "deleted");
	rig_checkpoint();
}

TEST(an_ephemeral_name_goes_with_its_publisher_unless_it_was_replaced)
{
	pid_t publisher = rig_spawn(publish_three_ephemerals);

	rig_await_checkpoint();
	publish_text("replaced", "new");
	ck_assert_ok(tcopy_unpublish(rig.client, "deleted"));
	ck_assert_int_eq(rig_status("names"), 2);
	rig_kill(publisher);
	ck_assert_soon(rig_status("names") == 1 && rig_bytes_used() == 3);
	rig_check_mapped(rig.client, rig_open(rig.client, "replaced", false), "new", 3);
	ck_assert_uint_eq(publish_text("goes", "new"), 3);
}

HOST_TEST(an_ephemeral_name_goes_at_disconnect_though_a_bundle_keeps_the_connection)
{
	tcopy_client *publisher = rig_connect();
	tcopy_bundle *bundle;

	publish_ephemeral(publisher, "m");
	ck_assert_ok(tcopy_open(publisher, "m", NULL, &bundle));
	tcopy_disconnect(publisher);
	ck_assert_int_eq(rig_status("names"), 0);
	tcopy_bundle_close(bundle);
}

HOST_TEST(a_bundle_larger_than_a_frame_arrives_whole_and_in_order)
{
	const size_t count = 10000;
	char(*keys)[1025] = calloc(count, sizeof(*keys));
	tcopy_entry *entries = calloc(count, sizeof(*entries));
	tcopy_metadatum metadata[] = { { "long", memset(calloc(1, 3 * MIB + 1), 'x', 3 * MIB) },
		                       { "", "é" } };
	tcopy_publish_options options = { .size = sizeof(options),
		                          .metadata = metadata,
		                          .n_metadata = 2 };
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(7));
	const tcopy_metadatum *found_metadata;
	const tcopy_entry *found;
	tcopy_bundle *bundle;
	size_t n_found;
	char *names;

	for (size_t i = 0; i < count; i++) {
		snprintf(keys[i], sizeof(keys[i]), "%0*zu", i < 2000 ? 1024 : 1, count - i);
		entries[i] = (tcopy_entry){ keys[i], tensor };
	}
	ck_assert_ok(tcopy_publish(rig.client, "m", entries, count, &options, NULL));
	ck_assert_ok(tcopy_report_names(rig.client, &names));
	ck_assert_contains(
		names,
		"[{\"name\": \"m\", \"version\": 1, \"tensors\": 10000, \"bytes\": 7, \"owner\": ");
	ck_assert_contains(names, ", \"source\": null, \"tier\": ");
	ck_assert_contains(names, ", \"moved_bytes\": 0}]");

	ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundle));
	found = tcopy_bundle_entries(bundle, &n_found);
	ck_assert_uint_eq(n_found, count);
	for (size_t i = 0; i < count; i++)
		ck_assert_str_eq(found[i].key, keys[i]);
	found_metadata = tcopy_bundle_metadata(bundle, &n_found);
	ck_assert_uint_eq(n_found, 2);
	ck_assert(strcmp(found_metadata[0].value, metadata[0].value) == 0);
	ck_assert_str_eq(found_metadata[1].value, "é");

	tcopy_bundle_close(bundle);
	free((char *)metadata[0].value);
	free(names);
	free(entries);
	free(keys);
}

HOST_TEST(more_names_than_fit_a_frame_are_listed_in_order)
{
	char name[1025];
	json_t *names;
	char *text;

	for (int i = 1200; i-- > 0;) {
		snprintf(name, sizeof(name), "%01024d", i);
		ck_assert_ok(tcopy_publish(rig.client, name, NULL, 0, NULL, NULL));
	}
	ck_assert_ok(tcopy_report_names(rig.client, &text));
	names = json_loads(text, 0, NULL);
	ck_assert_uint_eq(json_array_size(names), 1200);
	for (size_t i = 0; i < 1200; i++) {
		json_t *found = json_object_get(json_array_get(names, i), "name");

		ck_assert_uint_eq(strtoul(json_string_value(found), NULL, 10), i);
	}
	json_decref(names);
	free(text);
}

HOST_TEST(a_refused_publish_leaves_the_name_as_it_was)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(3));
	tcopy_publish_options options = { .size = sizeof(options),
		                          .metadata = &(tcopy_metadatum){ "k", "\xff" },
		                          .n_metadata = 1 };
	tcopy_entry twice[] = { { "w", tensor }, { "w", tensor } };
	char long_text[1026] = "";
	const struct {
		const char *name, *key, *cause;
	} cases[] = {
		{ "", "w", "empty" },
		{ "a:b", "w", "'a:b' has a ':'" },
		{ "a\n", "w", "'a\\x0a' has a ':' or a control" },
		{ "\xff", "w", "not UTF-8" },
		{ memset(long_text, 'x', 1025), "w", "1025 bytes, but the limit is 1024" },
		{ "m", long_text, "1025 bytes, but the limit is 1024" },
		{ "m", "\xc0\x80", "not UTF-8" },
		{ "m", NULL, "entry 0: key is NULL" },
	};

	publish_text("m", "old");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_refused(tcopy_publish(rig.client, cases[i].name,
		                                &(tcopy_entry){ cases[i].key, tensor }, 1, NULL,
		                                NULL),
		                  TCOPY_ERROR_INVALID_ARGUMENT, cases[i].cause);
	ck_assert_refused(tcopy_publish(rig.client, "m", twice, 2, NULL, NULL),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "'w' is there twice");
	ck_assert_refused(tcopy_publish(rig.client, "m", twice, 1, &options, NULL),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "metadata is not UTF-8");

	ck_assert_ok(tcopy_delete(rig.client, tensor));
	ck_assert_int_eq(rig_bytes_used(), 3);
	rig_check_mapped(rig.client, rig_open(rig.client, "m", false), "old", 3);
}

static void publish_with_mode(tcopy_client *client, const char *name, unsigned mode)
{
	tcopy_create_options options = { .size = sizeof(options), .mode = mode };
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_create(client, TCOPY_UINT8, SHAPE(1), &options, &tensor));
	rig_publish(client, name, tensor);
}

static void publish_as_owner(tcopy_client *client)
{
	client = rig_become(1001, NULL);
	publish_with_mode(client, "private", 0);
	publish_with_mode(client, "group", 0640);
}

static void try_as_stranger(tcopy_client *client)
{
	tcopy_bundle *bundle;

	client = rig_become(1002, NULL);
	ck_assert_refused(tcopy_open(client, "group", NULL, &bundle), TCOPY_ERROR_PERMISSION_DENIED,
	                  "uid 1002 may not read memory with owner 1001, group 1001 and mode 0640");
	ck_assert_refused(tcopy_unpublish(client, "group"), TCOPY_ERROR_PERMISSION_DENIED,
	                  "belongs to uid 1001");
	ck_assert_refused(tcopy_publish(client, "group", NULL, 0, NULL, NULL),
	                  TCOPY_ERROR_PERMISSION_DENIED, "belongs to uid 1001");
}

static void try_as_member(tcopy_client *client)
{
	tcopy_open_options writable = { .size = sizeof(writable), .writable = true };
	tcopy_bundle *bundle;

	client = rig_become(1003, &(gid_t){ 1001 });
	rig_check_mapped(client, rig_open(client, "group", false), "", 1);
	ck_assert_refused(tcopy_open(client, "group", &writable, &bundle),
	                  TCOPY_ERROR_PERMISSION_DENIED, "may not write");
	ck_assert_refused(tcopy_open(client, "private", NULL, &bundle),
	                  TCOPY_ERROR_PERMISSION_DENIED, "mode 0600");
}

ROOT_TEST(owner_group_and_mode_decide_who_may_open)
{
	rig_admit_all_users();
	rig_join(rig_spawn(publish_as_owner));
	ck_assert_int_eq(rig_device_status("cpu", "segments"), 2);
	rig_join(rig_spawn(try_as_stranger));
	rig_join(rig_spawn(try_as_member));
}

HOST_TEST(metadata_with_a_key_twice_is_refused)
{
	const tcopy_metadatum metadata[] = { { "a", "1" }, { "b", "2" }, { "a", "3" } };
	tcopy_publish_options options = { .size = sizeof(options),
		                          .metadata = metadata,
		                          .n_metadata = 3 };

	ck_assert_refused(tcopy_publish(rig.client, "m", NULL, 0, &options, NULL),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "the key 'a' twice");
}

HOST_TEST(a_bundle_past_the_limit_is_refused_before_any_of_it_is_read)
{
	tcopy_entry *entries = calloc(1000001, sizeof(*entries));

	ck_assert_refused(tcopy_publish(rig.client, "m", entries, 1000001, NULL, NULL),
	                  TCOPY_ERROR_LIMIT, "1000000");
	free(entries);
}

HOST_TEST(a_mistyped_name_or_key_gets_the_nearest_one)
{
	tcopy_tensor tensor = rig_count_on("cpu", 1);
	tcopy_entry entries[] = { { "layers.0.weight", tensor }, { "layers.0.bias", tensor } };
	tcopy_bundle *bundle;

	ck_assert_ok(tcopy_publish(rig.client, "model", entries, 2, NULL, NULL));
	rig_publish(rig.client, "modem-logs", tensor);
	ck_assert_refused(tcopy_open(rig.client, "modle", NULL, &bundle), TCOPY_ERROR_NOT_FOUND,
	                  "did you mean 'model'?");
	ck_assert_refused(tcopy_unpublish(rig.client, "MODEL"), TCOPY_ERROR_NOT_FOUND,
	                  "did you mean 'model'?");
	ck_assert_int_eq(tcopy_open(rig.client, "other", NULL, &bundle), TCOPY_ERROR_NOT_FOUND);
	ck_assert_str_eq(tcopy_last_error(), "there is no name 'other'");

	ck_assert_ok(tcopy_open(rig.client, "model", NULL, &bundle));
	ck_assert_refused(tcopy_bundle_find(bundle, "layer.0.wieght", &tensor),
	                  TCOPY_ERROR_NOT_FOUND, "did you mean 'layers.0.weight'?");
	tcopy_bundle_close(bundle);
}
