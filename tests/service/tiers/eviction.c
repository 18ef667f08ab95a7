/* What goes when memory is short, on any device. A GPU here has no room on the host. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/service/tiers/support.h"
#include "tests/support/random.h"

#define SPILL .evict = TCOPY_EVICT_SPILL
#define CACHE .evict = TCOPY_EVICT_CACHE
#define N_MANY 3000

/* Room for three models. The host has enough for staging, and too little for one. */
static void restart(bool has_folder)
{
	const char *host = rig.on_gpu ? "cpu=20M" : "cpu=76M";

	rig_capture_log();
	rig_restart(ARGUMENTS("--supervise", "--log-level", "info", "--memory-limit", host,
	                      "--memory-limit", rig_limit("76M"), has_folder ? "--state-dir" : NULL,
	                      "state"));
}

static void check_tiers(const char *a, const char *b, const char *c)
{
	ck_assert_str_eq(tier_of("a"), a ? a : rig.device_name);
	ck_assert_str_eq(tier_of("b"), b ? b : rig.device_name);
	ck_assert_str_eq(tier_of("c"), c ? c : rig.device_name);
}

static void publish_three(tcopy_eviction evict)
{
	model_publish("a", 1, .evict = evict);
	model_publish("b", 2, .evict = evict);
	model_publish("c", 3, .evict = evict);
}

static tcopy_status try_create(int64_t n_bytes)
{
	tcopy_create_options options = { .size = sizeof(options), .device = rig.device };
	tcopy_tensor tensor;

	return tcopy_create(rig.client, TCOPY_UINT8, SHAPE(n_bytes), &options, &tensor);
}

TEST(the_longest_idle_name_goes_first_and_comes_back_whole)
{
	restart(true);
	publish_three(TCOPY_EVICT_SPILL);
	model_check(rig.client, "a", 1);
	model_publish("d", 4, SPILL);
	check_tiers(NULL, "disk", NULL);

	model_check(rig.client, "b", 2);
	check_tiers(NULL, NULL, "disk");
	ck_assert_int_eq(name_number("b", "version"), 1);
	ck_assert_contains(rig_log(), "moved 'b', version 1, from disk to ");
	ck_assert_int_eq(metric("tcopy_moves_total{to=\"disk\"}"), 2);
}

TEST(a_cache_is_deleted_and_a_plain_name_is_left)
{
	restart(true);
	model_publish("a", 1);
	model_publish("b", 2, CACHE);
	model_publish("c", 3, CACHE);
	model_publish("d", 4, CACHE);
	check_tiers(NULL, "gone", NULL);
	ck_assert_int_eq(count_files(".data"), 0);
	ck_assert_contains(rig_log(), "dropped the cache 'b'");
}

TEST(nothing_goes_unless_the_request_would_fit)
{
	restart(false);
	model_publish("a", 1);
	model_publish("b", 2, CACHE);
	model_publish("c", 3, CACHE);
	ck_assert_refused(try_create(60 * MIB), TCOPY_ERROR_OUT_OF_MEMORY,
	                  "would free only 48.0 MiB");
	ck_assert_refused(try_create(80 * MIB), TCOPY_ERROR_OUT_OF_MEMORY, "needs 80.0 MiB");
	check_tiers(NULL, NULL, NULL);

	ck_assert_ok(try_create(40 * MIB));
	check_tiers(NULL, "gone", "gone");
}

TEST(nothing_goes_for_a_put_whose_later_requests_would_not_fit)
{
	static tcopy_operand inputs[N_MANY];
	static tcopy_tensor tensors[N_MANY];
	static uint8_t bytes[N_MANY + 20 * KIB];
	static tcopy_array arrays[N_MANY];
	tcopy_put_options options = { .size = sizeof(options), .device = rig.device };
	const int64_t shape[] = { 20 * KIB };

	restart(false);
	model_publish("a", 1);
	model_publish("b", 2, CACHE);
	model_publish("c", 3, CACHE);
	for (int i = 0; i < N_MANY; i++) {
		arrays[i] = rig_array(bytes + i, TCOPY_UINT8, 1, shape);
		inputs[i].array = &arrays[i];
	}
	ck_assert_int_eq(tcopy_put(rig.client, inputs, N_MANY, &options, tensors),
	                 TCOPY_ERROR_OUT_OF_MEMORY);
	check_tiers(NULL, NULL, NULL);
}

TEST(a_spill_with_nowhere_to_go_stays)
{
	restart(false);
	publish_three(TCOPY_EVICT_SPILL);
	ck_assert_refused(try_create(MODEL_BYTES), TCOPY_ERROR_OUT_OF_MEMORY, "--state-dir");
	ck_assert_refused(evict_to("a", "disk"), TCOPY_ERROR_UNSUPPORTED, "--state-dir");
	check_tiers(NULL, NULL, NULL);
}

TEST(whatever_holds_some_of_a_version_keeps_it)
{
	tcopy_bundle *bundle;
	tcopy_tensor tensor;
	char token[TCOPY_TOKEN_SIZE];

	restart(true);
	publish_three(TCOPY_EVICT_SPILL);
	bundle = open_name(rig.client, "a", false);
	ck_assert_int_eq(name_number("a", "readers"), 1);
	ck_assert_refused(evict_to("a", NULL), TCOPY_ERROR_CONFLICT, "1 reader");

	ck_assert_ok(tcopy_bundle_find(bundle, "w2", &tensor));
	ck_assert_ok(tcopy_share(rig.client, tensor, NULL, token));
	tcopy_bundle_close(bundle);
	ck_assert_int_eq(name_number("a", "readers"), 0);
	ck_assert_refused(evict_to("a", NULL), TCOPY_ERROR_CONFLICT, "a token");

	bundle = open_name(rig.client, "b", false);
	weight_update("b", 0, 9);
	ck_assert_refused(evict_to("b", NULL), TCOPY_ERROR_CONFLICT, "an older version's reader");
	ck_assert_refused(try_create(40 * MIB), TCOPY_ERROR_OUT_OF_MEMORY, "needs 40.0 MiB");

	tcopy_bundle_close(bundle);
	ck_assert_ok(tcopy_revoke(rig.client, token));
	ck_assert_ok(evict_to("a", NULL));
	ck_assert_ok(evict_to("b", " Disk "));
	model_check(rig.client, "a", 1);
}

TEST(an_update_or_a_writer_makes_a_cache_spill)
{
	tcopy_bundle *bundle;

	restart(true);
	model_publish("a", 1, CACHE);
	model_publish("b", 2, CACHE);
	weight_update("a", 1, 8);
	weight_write("b", 2, 9);
	ck_assert_ok(try_create(68 * MIB));
	ck_assert_ok(tcopy_delete_all(rig.client));
	ck_assert_str_eq(json_string_value(json_object_get(name_row("b"), "evict")), "spill");

	bundle = open_name(rig.client, "a", false);
	weight_check(rig.client, bundle, 0, 1);
	weight_check(rig.client, bundle, 1, 8);
	tcopy_bundle_close(bundle);
	bundle = open_name(rig.client, "b", false);
	weight_check(rig.client, bundle, 2, 9);
	tcopy_bundle_close(bundle);
}

TEST(what_is_on_disk_is_written_again_only_where_it_has_changed)
{
	tcopy_bundle *bundle;
	int64_t n_written;

	restart(true);
	model_publish("a", 1, SPILL);
	ck_assert_ok(evict_to("a", NULL));
	n_written = metric("tcopy_disk_written_bytes_total");
	model_check(rig.client, "a", 1);
	ck_assert_ok(evict_to("a", NULL));
	weight_write("a", 1, 1);
	ck_assert_ok(evict_to("a", NULL));
	ck_assert_int_eq(metric("tcopy_disk_written_bytes_total"), n_written);

	weight_write("a", 1, 7);
	ck_assert_ok(evict_to("a", NULL));
	ck_assert_int_lt(metric("tcopy_disk_written_bytes_total"),
	                 n_written + WEIGHT_BYTES + 4 * KIB);
	bundle = open_name(rig.client, "a", false);
	for (int i = 0; i < N_WEIGHTS; i++)
		weight_check(rig.client, bundle, i, i == 1 ? 7 : 1);
	tcopy_bundle_close(bundle);
}

static tcopy_tensor find(const tcopy_bundle *bundle, const char *key)
{
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_bundle_find(bundle, key, &tensor));
	return tensor;
}

TEST(ties_strides_metadata_and_devices_come_back)
{
	tcopy_metadatum note = { "step", "7" };
	tcopy_publish_options options = { sizeof(options), &note, .n_metadata = 1 };
	tcopy_entry entries[5];
	tcopy_bundle *bundle;
	size_t n_metadata;
	tcopy_tensor base;

	restart(true);
	base = rig_count_on(rig.device, 6);
	entries[0] = (tcopy_entry){ "base", base };
	entries[1] = (tcopy_entry){ "odd", rig_view(rig.client, base, SHAPE(3), LIST(2), 1) };
	entries[2] = (tcopy_entry){ "empty", rig_create(rig.client, TCOPY_INT8, SHAPE(0, 3)) };
	entries[3] = (tcopy_entry){ "host", rig_count_on("cpu", 2) };
	entries[4] = (tcopy_entry){ "tied", base };
	ck_assert_ok(tcopy_publish(rig.client, "a", entries, 5, &options, NULL));
	ck_assert_ok(tcopy_delete_all(rig.client));
	ck_assert_ok(evict_to("a", "cpu"));
	ck_assert_ok(evict_to("a", "disk"));
	ck_assert_soon(rig_status("storages") == 0);

	bundle = open_name(rig.client, "a", true);
	ck_assert_uint_eq(tcopy_bundle_version(bundle), 1);
	ck_assert_str_eq(tcopy_bundle_metadata(bundle, &n_metadata)->value, "7");
	ck_assert_str_eq(rig_describe(rig.client, find(bundle, "host")).device, "cpu");
	ck_assert_str_eq(rig_describe(rig.client, find(bundle, "empty")).device, rig.device);
	ck_assert_floats(find(bundle, "host"), 0, 1);
	ck_assert_floats(find(bundle, "odd"), 1, 3, 5);
	rig_write(rig.client, find(bundle, "odd"), (float[]){ 7, 8, 9 });
	ck_assert_floats(find(bundle, "tied"), 0, 7, 2, 8, 4, 9);
	tcopy_bundle_close(bundle);
}

/* More than one batch of storages, of sizes on both sides of a chunk's, in a large manifest. */
TEST(many_tensors_of_any_size_come_back)
{
	static uint8_t bytes[2 * MIB], found[MIB + 1];
	static tcopy_entry entries[N_MANY];
	static int64_t sizes[N_MANY];
	static char keys[N_MANY][16];
	struct random random = { 5 };
	tcopy_bundle *bundle;

	rig_restart(ARGUMENTS(STATE));
	random_fill(&random, bytes, sizeof(bytes));
	for (int i = 0; i < N_MANY; i++) {
		sizes[i] = i % 300 ? random_between(&random, 0, 3000)
		                   : 512 * KIB * (1 + i / 300 % 2) + i / 300 % 3 - 1;
		snprintf(keys[i], sizeof(keys[i]), "%d", i);
		entries[i] = (tcopy_entry){ keys[i],
			                    rig_create(rig.client, TCOPY_UINT8, 1, &sizes[i]) };
		rig_write(rig.client, entries[i].tensor, bytes + i);
	}
	ck_assert_ok(tcopy_publish(rig.client, "a", entries, N_MANY, NULL, NULL));
	ck_assert_ok(tcopy_delete_all(rig.client));

	for (int round = 0; round < 3; round++) {
		ck_assert_ok(evict_to("a", round == 1 ? "cpu" : "disk"));
		bundle = open_name(rig.client, "a", false);
		for (int i = 0; i < N_MANY; i++) {
			rig_read(rig.client, find(bundle, keys[i]), found);
			ck_assert_bytes(found, bytes + i, (size_t)sizes[i]);
		}
		tcopy_bundle_close(bundle);
	}
}

static void *open_a(void *bundle)
{
	tcopy_client *client = rig_connect();

	*(tcopy_bundle **)bundle = open_name(client, "a", false);
	return client;
}

TEST(many_opens_bring_it_back_once)
{
	tcopy_bundle *bundles[8];
	pthread_t threads[8];
	void *clients[8];

	restart(true);
	model_publish("a", 1, SPILL);
	ck_assert_ok(evict_to("a", NULL));
	for (int i = 0; i < 8; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, open_a, (void *)&bundles[i]), 0);
	for (int i = 0; i < 8; i++)
		pthread_join(threads[i], &clients[i]);

	ck_assert_int_eq(name_number("a", "readers"), 8);
	ck_assert_int_eq(metric("tcopy_disk_read_bytes_total"), N_WEIGHTS * WEIGHT_BYTES);
	for (int i = 0; i < 8; i++) {
		weight_check(clients[i], bundles[i], i % N_WEIGHTS, 1);
		tcopy_bundle_close(bundles[i]);
		tcopy_disconnect(clients[i]);
	}
}

static void evict_a(tcopy_client *client)
{
	ck_assert_ok(tcopy_evict(client, "a", NULL));
}

/* Whatever its policy: never, spill or cache. */
TEST_LOOP(a_request_waits_for_an_eviction_that_is_under_way, rig_has_gpu() ? 0 : 3)
{
	pid_t evictor;

	restart(true);
	model_publish("a", 1, .evict = (tcopy_eviction)_i);
	ck_assert_ok(try_open(rig.client, "a"));
	evictor = rig_spawn(evict_a);
	ck_assert_soon(!json_is_null(json_object_get(name_row("a"), "moving_to")) ||
	               strcmp(tier_of("a"), "disk") == 0);
	ck_assert_ok(try_create(60 * MIB));
	rig_join(evictor);
	ck_assert_str_eq(tier_of("a"), "disk");
}

/* The other client tells the daemon a moment later, as it makes no more requests. */
TEST_LOOP(a_reader_that_has_just_let_go_is_in_nobodys_way, 2)
{
	tcopy_client *reader;

	restart(true);
	model_publish("a", 1, SPILL);
	reader = rig_connect();
	ck_assert_ok(try_open(reader, "a"));
	ck_assert_ok(_i ? evict_to("a", NULL) : try_create(60 * MIB));
	tcopy_disconnect(reader);
}

TEST(a_prefetch_brings_it_back_with_no_reader)
{
	restart(true);
	model_publish("a", 1, SPILL);
	ck_assert_ok(evict_to("a", NULL));
	ck_assert_ok(tcopy_prefetch(rig.client, "a"));
	ck_assert_soon(strcmp(tier_of("a"), rig.device_name) == 0);
	ck_assert_int_eq(name_number("a", "readers"), 0);
	ck_assert_refused(tcopy_prefetch(rig.client, "A"), TCOPY_ERROR_NOT_FOUND,
	                  "did you mean 'a'");
	ck_assert_refused(evict_to("a", "ssd"), TCOPY_ERROR_INVALID_ARGUMENT, "not to 'ssd'");
}

TEST(an_open_that_finds_no_room_leaves_the_name_on_disk)
{
	restart(true);
	model_publish("a", 1, SPILL);
	ck_assert_ok(try_create(60 * MIB));
	ck_assert_refused(try_open(rig.client, "a"), TCOPY_ERROR_OUT_OF_MEMORY,
	                  "cannot bring 'a' back");
	ck_assert_contains(tcopy_last_error(), "holds 60.0 MiB");
	ck_assert_ok(tcopy_delete_all(rig.client));
	model_check(rig.client, "a", 1);
}

TEST(an_evicted_name_outlives_the_daemon_and_its_files_do_not_outlive_it)
{
	restart(true);
	model_publish("a", 1, SPILL);
	model_publish("b", 2, SPILL);
	model_publish("c", 3, SPILL);
	ck_assert_ok(evict_to("a", NULL));
	ck_assert_ok(evict_to("b", NULL));
	ck_assert_ok(evict_to("c", NULL));
	rig_crash();
	ck_assert_soon(try_open(rig.client, "a") == TCOPY_OK);
	model_check(rig.client, "a", 1);

	model_publish("a", 4);
	ck_assert_ok(tcopy_unpublish(rig.client, "b"));
	ck_assert_soon(count_files(".data") == 1);
	rig_restart(NULL);
	ck_assert_int_eq(count_files(".data"), 0);
}

HOST_TEST(the_disks_limit_refuses_a_spill_and_spare_files_give_way)
{
	rig_restart(ARGUMENTS(STATE, "--memory-limit", " Disk = 50M"));
	model_publish("a", 1);
	model_publish("b", 2);
	model_publish("c", 3);
	ck_assert_ok(evict_to("a", NULL));
	ck_assert_ok(evict_to("b", NULL));
	ck_assert_refused(evict_to("c", NULL), TCOPY_ERROR_OUT_OF_MEMORY, "--memory-limit disk=");
	check_tiers("disk", "disk", NULL);

	model_check(rig.client, "a", 1);
	ck_assert_ok(evict_to("c", NULL));
	ck_assert_int_eq(name_number("a", "disk_bytes"), 0);
	ck_assert_soon(count_files(".data") == 2);
	model_check(rig.client, "c", 3);
}

HOST_TEST(an_ephemeral_name_goes_with_its_client_from_any_tier)
{
	tcopy_publish_options options = { .size = sizeof(options), .ephemeral = true };
	tcopy_client *client;
	tcopy_entry entry = { "t", { 0 } };

	restart(true);
	client = rig_connect();
	entry.tensor = rig_create(client, TCOPY_UINT8, SHAPE(8));
	ck_assert_ok(tcopy_publish(client, "a", &entry, 1, &options, NULL));
	ck_assert_ok(tcopy_delete_all(client));
	ck_assert_ok(tcopy_evict(client, "a", NULL));
	ck_assert_ptr_nonnull(rig_client_row(getpid()));
	tcopy_disconnect(client);
	ck_assert_soon(!name_row("a") && count_files(".data") == 0);
}

/* It is known only by the lock on its descriptor. */
HOST_TEST(a_mapping_from_before_a_restart_keeps_a_version)
{
	tcopy_mapping *mapping;
	tcopy_client *old;
	tcopy_bundle *bundle;

	restart(true);
	model_publish("a", 1, SPILL);
	old = rig_connect();
	bundle = open_name(old, "a", true);
	ck_assert_ok(tcopy_map(old, find(bundle, "w0"), &mapping));
	rig_crash();
	ck_assert_soon(try_open(rig.client, "a") == TCOPY_OK);
	ck_assert_refused(evict_to("a", NULL), TCOPY_ERROR_CONFLICT, "still mapped");

	memcpy(tcopy_mapping_data(mapping), weight_array(0, 6)->data, WEIGHT_BYTES);
	tcopy_unmap(mapping);
	tcopy_bundle_close(bundle);
	tcopy_disconnect(old);
	ck_assert_soon(evict_to("a", NULL) == TCOPY_OK);
	bundle = open_name(rig.client, "a", false);
	weight_check(rig.client, bundle, 0, 6);
	tcopy_bundle_close(bundle);
}

static const char *numbered(const char *start, int number)
{
	static char name[32];

	snprintf(name, sizeof(name), "%s%d", start, number);
	return name;
}

/* With a mode that admits others, it has a segment of its own. */
static void publish_one(const char *name, int64_t n_bytes, tcopy_eviction evict, unsigned mode)
{
	tcopy_create_options create = { .size = sizeof(create),
		                        .device = rig.device,
		                        .mode = mode };
	tcopy_publish_options options = { .size = sizeof(options), .evict = evict };
	tcopy_entry entry = { "t", { 0 } };

	ck_assert_ok(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(n_bytes), &create, &entry.tensor));
	ck_assert_ok(tcopy_publish(rig.client, name, &entry, 1, &options, NULL));
	ck_assert_ok(tcopy_delete(rig.client, entry.tensor));
}

HOST_TEST(a_full_disk_is_named_however_many_names_might_go)
{
	rig_restart(ARGUMENTS(STATE, "--memory-limit", "cpu=20M", "--memory-limit", "disk=1"));
	for (int i = 0; i < 12000; i++)
		publish_one(numbered("m", i), 32, TCOPY_EVICT_SPILL, 0);
	ck_assert_refused(try_create(19 * MIB), TCOPY_ERROR_OUT_OF_MEMORY, "limits on the disk");
}

/* A client keeps a mapping for a moment after its last use, and the next daemon sees only its lock.
 */
HOST_TEST(a_request_waits_for_idle_mappings_from_before_a_restart)
{
	tcopy_client *old;
	tcopy_bundle *bundle;

	restart(true);
	model_publish("a", 1, SPILL);
	old = rig_connect();
	bundle = open_name(old, "a", false);
	rig_check_mapped(old, find(bundle, "w0"), weight_array(0, 1)->data, 8);
	tcopy_bundle_close(bundle);
	rig_crash();
	ck_assert_soon(tcopy_prefetch(rig.client, "a") == TCOPY_OK);
	ck_assert_ok(try_create(60 * MIB));
	tcopy_disconnect(old);
}

HOST_TEST(any_number_of_requests_may_wait_for_room)
{
	enum {
		N_NAMES = 150
	};

	rig_restart(ARGUMENTS(STATE, "--memory-limit", "cpu=300M"));
	for (int i = 0; i < N_NAMES; i++) {
		publish_one(numbered("wanted", i), 2 * MIB, TCOPY_EVICT_NEVER, 0644);
		ck_assert_ok(evict_to(numbered("wanted", i), NULL));
	}
	for (int i = 0; i < N_NAMES; i++)
		publish_one(numbered("idle", i), 2 * MIB, TCOPY_EVICT_SPILL, 0644);
	for (int i = 0; i < N_NAMES; i++)
		ck_assert_ok(tcopy_prefetch(rig.client, numbered("wanted", i)));
	for (int i = 0; i < N_NAMES; i++)
		ck_assert_soon(strcmp(tier_of(numbered("wanted", i)), "cpu") == 0);
}

/* Fills the device with names that share slabs. Every @n_apart-th is a cache. */
static void fill_slabs(int n_apart)
{
	rig_restart(ARGUMENTS("--memory-limit", rig_limit("32M")));
	for (int i = 0; i < 64; i++)
		publish_one(numbered("m", i), 512 * KIB,
		            i % n_apart ? TCOPY_EVICT_NEVER : TCOPY_EVICT_CACHE, 0);
}

/* Those that leave a GPU go to the host. */
static int count_at_home(int n_names)
{
	int count = 0;

	for (int i = 0; i < n_names; i++)
		count += strcmp(tier_of(numbered("m", i)), rig.device_name) == 0;
	return count;
}

/* Only the host can give back part of a slab, and it does so only for more than a fifth. */
TEST_LOOP(nothing_goes_from_a_slab_that_would_stay_reserved, rig_shares_by_ipc() ? 0 : 1)
{
	tcopy_create_options options = { .size = sizeof(options), .device = rig.device };
	tcopy_tensor tensor;

	rig_restart(ARGUMENTS("--memory-limit", rig_limit("100M")));
	for (int i = 0; i < 180; i++)
		publish_one(numbered("m", i), 512 * KIB,
		            i % 8 ? TCOPY_EVICT_NEVER : TCOPY_EVICT_CACHE, 0);
	ck_assert_int_eq(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(18 * MIB), &options, &tensor),
	                 TCOPY_ERROR_OUT_OF_MEMORY);
	ck_assert_int_eq(count_at_home(180), 180);
}

TEST_LOOP(a_small_tensor_takes_the_place_of_one_small_cache, rig_shares_by_ipc() ? 0 : 2)
{
	fill_slabs(_i ? 1 : 64);
	ck_assert_ok(try_create(512 * KIB));
	ck_assert_int_eq(count_at_home(64), 63);
	ck_assert_int_eq(count_at_home(1), 0);
}

TEST_LOOP(small_caches_give_up_a_slab_together, rig_shares_by_ipc() ? 0 : 1)
{
	fill_slabs(1);
	ck_assert_ok(try_create(10 * MIB));
	ck_assert_int_ge(count_at_home(64), 40);
}

TEST_LOOP(small_caches_side_by_side_make_one_gap, rig_shares_by_ipc() ? 0 : 1)
{
	rig_restart(ARGUMENTS("--memory-limit", rig_limit("2M")));
	for (int i = 0; i < 4; i++)
		publish_one(numbered("m", i), 512 * KIB,
		            i < 3 ? TCOPY_EVICT_CACHE : TCOPY_EVICT_NEVER, 0);
	ck_assert_ok(try_create(MIB));
	ck_assert_int_eq(count_at_home(4), 2);
}
