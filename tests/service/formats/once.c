/* A name's source, and loading a name only if it is absent. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/service/formats/support.h"

#define ONE(key) "{" ENTRY(key, "F32", "1", "0,4") "}"
#define N_THREADS 6

static tcopy_status once_with(const char *path, tcopy_load_options options)
{
	options.once = 1;
	return load_with(path, "m", options);
}

static tcopy_status once(const char *path)
{
	return once_with(path, (tcopy_load_options){ 0 });
}

/* Gives the version that a load finds, and has no need to make. */
static uint64_t take(const char *path, tcopy_load_options options)
{
	uint64_t version = 0;
	bool loaded = true;

	options.size = sizeof(options);
	options.device = rig.device;
	options.once = 1;
	options.loaded = &loaded;
	ck_assert_ok(tcopy_load(rig.client, path, "m", &options, &version));
	ck_assert(!loaded);
	return version;
}

TEST(a_name_remembers_its_source)
{
	char *path, *names;
	const char *found_path, *dtype, *device;
	json_int_t n_bytes, modified_ns;
	json_t *rows;

	file_write("a", PAIR, counting, 8);
	shell_ok("touch -d @1700000000.5 a");
	ck_assert_ok(load("./a", "m", TCOPY_BFLOAT16));

	ck_assert_ok(tcopy_report_names(rig.client, &names));
	rows = json_loads(names, 0, NULL);
	ck_assert_int_eq(json_unpack(rows, "[{s:{s:s, s:I, s:I, s:s, s:s}}]", "source", "path",
	                             &found_path, "bytes", &n_bytes, "modified_ns", &modified_ns,
	                             "dtype", &dtype, "device", &device),
	                 0);
	path = realpath("a", NULL);
	ck_assert_str_eq(found_path, path);
	ck_assert_int_eq(n_bytes, 8 + strlen(PAIR) + 8);
	ck_assert_int_eq(modified_ns, 1700000000500000000);
	ck_assert_str_eq(dtype, "bfloat16");
	ck_assert_str_eq(device, rig.device);
	free(path);
	json_decref(rows);
	free(names);
}

TEST(once_takes_the_same_file_by_any_path_and_names_each_difference)
{
	shell_ok("mkdir m && ln -s m/model.safetensors link");
	file_write("m/model.safetensors", PAIR, counting, 8);
	shell_ok("cp -p m/model.safetensors m/model.fp16.safetensors");
	ck_assert_ok(once("m"));
	for (const char *const *path = ARGUMENTS("./m/", "m/model.safetensors", "link"); *path;
	     path++)
		ck_assert_uint_eq(take(*path, (tcopy_load_options){ 0 }), 1);

	ck_assert_refused(once("m/model.fp16.safetensors"), TCOPY_ERROR_CONFLICT,
	                  "loaded with file");
	ck_assert_refused(once_with("m", (tcopy_load_options){ .variant = "fp16" }),
	                  TCOPY_ERROR_CONFLICT, "variant none, not 'fp16'");
	ck_assert_refused(once_with("m", (tcopy_load_options){ .dtype = TCOPY_FLOAT16 }),
	                  TCOPY_ERROR_CONFLICT, "dtype none, not 'float16'");
	if (rig.on_gpu)
		ck_assert_refused(
			tcopy_load(rig.client, "m", "m",
		                   &(tcopy_load_options){ .size = sizeof(tcopy_load_options),
		                                          .once = 1 },
		                   NULL),
			TCOPY_ERROR_CONFLICT, ", not 'cpu'");
	ck_assert_refused(once_with("m", (tcopy_load_options){ .if_version = &(uint64_t){ 1 } }),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "if_version");

	shell_ok("touch -d @5 m/model.safetensors");
	ck_assert_refused(once("m"), TCOPY_ERROR_CONFLICT, "time of change");
	file_write("m/model.safetensors", ONE("w"), counting + 1, 4);
	ck_assert_refused(once("m"), TCOPY_ERROR_CONFLICT, "size in bytes");
	ck_assert_str_eq(summarise("m"), "w=0");
}

HOST_TEST(once_notices_a_change_to_any_shard)
{
	file_write("a", ONE("a"), counting, 4);
	file_write("b", ONE("b"), counting, 4);
	text_write("model.safetensors.index.json", "{\"weight_map\":{\"a\":\"a\",\"b\":\"b\"}}");
	shell_ok("touch -d @5 b");
	ck_assert_ok(once("."));
	shell_ok("touch -d @6 b");
	ck_assert_refused(once("."), TCOPY_ERROR_CONFLICT, "shards");
}

/* The second list, and the path, are more than a source can spell out. */
HOST_TEST(once_compares_patterns_in_any_order_and_of_any_length)
{
	char stars[9000] = "";
	const char *const lists[][3] = { { "w", "?", "w" }, { "?", "w" }, { "w", stars } };
	tcopy_load_options options = { .dtype = TCOPY_FLOAT16, .keep = lists[0], .n_keep = 3 };

	file_write("\xff", PAIR, counting, 8);
	ck_assert_ok(once_with("\xff", options));
	options.keep = lists[1];
	options.n_keep = 2;
	ck_assert_uint_eq(take("\xff", options), 1);
	options.n_keep = 1;
	ck_assert_refused(once_with("\xff", options), TCOPY_ERROR_CONFLICT,
	                  "keep ['?', 'w'], not ['?']");

	memset(stars, '*', sizeof(stars) - 1);
	options.keep = lists[2];
	options.n_keep = 2;
	ck_assert_ok(load_with("\xff", "m", options));
	ck_assert_uint_eq(take("\xff", options), 2);
	stars[4000] = 'w';
	ck_assert_refused(once_with("\xff", options), TCOPY_ERROR_CONFLICT, "keep");
}

TEST(once_takes_a_name_by_its_first_version_or_its_current_one)
{
	file_write("a", PAIR, counting, 8);
	shell_ok("cp a b && cp a c");
	ck_assert_ok(load("a", "m", TCOPY_SAME_DTYPE));
	ck_assert_ok(load("b", "m", TCOPY_SAME_DTYPE));
	ck_assert_ok(load("c", "m", TCOPY_SAME_DTYPE));
	ck_assert_uint_eq(take("a", (tcopy_load_options){ 0 }), 3);
	ck_assert_uint_eq(take("c", (tcopy_load_options){ 0 }), 3);
	ck_assert_refused(once("b"), TCOPY_ERROR_CONFLICT, "/c', not '");

	rig_publish(rig.client, "m", rig_count_on(rig.device, 1));
	ck_assert_uint_eq(take("a", (tcopy_load_options){ 0 }), 4);
	ck_assert_refused(once("c"), TCOPY_ERROR_CONFLICT, "first loaded with file");

	ck_assert_ok(tcopy_unpublish(rig.client, "m"));
	rig_publish(rig.client, "m", rig_count_on(rig.device, 1));
	ck_assert_refused(once("a"), TCOPY_ERROR_CONFLICT, "not loaded from a file");
}

HOST_TEST(once_knows_the_sources_after_a_restart)
{
	rig_restart(ARGUMENTS("--supervise"));
	file_write("a", PAIR, counting, 8);
	shell_ok("cp a b && cp a c");
	ck_assert_ok(once("a"));
	ck_assert_ok(load("b", "m", TCOPY_SAME_DTYPE));

	rig_crash();
	ck_assert_uint_eq(take("a", (tcopy_load_options){ 0 }), 2);
	ck_assert_uint_eq(take("b", (tcopy_load_options){ 0 }), 2);
	ck_assert_refused(once("c"), TCOPY_ERROR_CONFLICT, "loaded with file");
}

ROOT_TEST(once_takes_no_name_of_another_user_even_for_root)
{
	tcopy_load_options options = { .size = sizeof(options), .mode = 0644, .once = 1 };
	tcopy_client *owner, *other;

	rig_admit_all_users();
	owner = rig_connect_as(1001, NULL);
	other = rig_connect_as(1002, NULL);
	file_write("a", PAIR, counting, 8);
	ck_assert_ok(tcopy_load(owner, "a", "m", &options, NULL));
	ck_assert_ok(tcopy_load(owner, "a", "m", &options, NULL));
	ck_assert_refused(tcopy_load(other, "a", "m", &options, NULL), TCOPY_ERROR_CONFLICT,
	                  "another user, uid 1001");
	ck_assert_refused(once("a"), TCOPY_ERROR_CONFLICT, "another user, uid 1001");
	tcopy_disconnect(other);
	tcopy_disconnect(owner);
}

struct racer {
	pthread_t thread;
	uint64_t version;
	bool loaded, has_read;
};

static bool note_reading(void *racer, uint64_t done_bytes UNUSED, uint64_t total_bytes)
{
	((struct racer *)racer)->has_read |= total_bytes > 0;
	return true;
}

static void *race(void *argument)
{
	struct racer *racer = argument;
	tcopy_load_options options = { .size = sizeof(options),
		                       .device = rig.device,
		                       .progress = note_reading,
		                       .context = racer,
		                       .once = 1,
		                       .loaded = &racer->loaded };

	ck_assert_ok(tcopy_load(rig.client, "a", "m", &options, &racer->version));
	return NULL;
}

TEST_LOOP(one_thread_loads_whether_or_not_their_client_holds_the_lock, 2)
{
	struct racer racers[N_THREADS] = { 0 };
	tcopy_lock *lock = NULL;
	int n_loaded = 0;

	file_write("a", PAIR, counting, 8);
	if (_i)
		ck_assert_ok(tcopy_lock_acquire(rig.client, "m", NULL, &lock));
	for (size_t i = 0; i < N_THREADS; i++)
		ck_assert_int_eq(pthread_create(&racers[i].thread, NULL, race, &racers[i]), 0);
	for (size_t i = 0; i < N_THREADS; i++) {
		pthread_join(racers[i].thread, NULL);
		ck_assert_uint_eq(racers[i].version, 1);
		ck_assert(racers[i].has_read == racers[i].loaded);
		n_loaded += racers[i].loaded;
	}
	ck_assert_int_eq(n_loaded, 1);
	ck_assert_ok(tcopy_unlock(lock));
}

static bool publish_meanwhile(void *context UNUSED, uint64_t done_bytes, uint64_t total_bytes)
{
	if (total_bytes > 0 && done_bytes == total_bytes)
		rig_publish(rig.client, "m",
		            rig_view(rig.client, rig_count_on("cpu", 6), SHAPE(1), NULL, 5));
	return true;
}

HOST_TEST(once_does_not_replace_a_publisher_who_takes_no_lock)
{
	file_write("a", PAIR, counting, 8);
	ck_assert_refused(once_with("a", (tcopy_load_options){ .progress = publish_meanwhile }),
	                  TCOPY_ERROR_CONFLICT, "not loaded from a file");
	ck_assert_str_eq(summarise("m"), "tensor=5");
}

static bool load_meanwhile(void *context UNUSED, uint64_t done_bytes, uint64_t total_bytes)
{
	if (total_bytes > 0 && done_bytes == total_bytes)
		ck_assert_ok(load("a", "m", TCOPY_SAME_DTYPE));
	return true;
}

HOST_TEST(once_takes_the_same_file_from_a_loader_who_takes_no_lock)
{
	file_write("a", PAIR, counting, 8);
	ck_assert_uint_eq(take("a", (tcopy_load_options){ .progress = load_meanwhile }), 1);
}
