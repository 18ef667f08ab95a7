#include "tests/service/tiers/support.h"

#include <dirent.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/support/random.h"

static const char *const keys[N_WEIGHTS] = { "w0", "w1", "w2", "w3" };
static const int64_t weight_shape[] = { WEIGHT_BYTES };

static void fill(void *bytes, int weight, uint64_t seed)
{
	random_fill(&(struct random){ (seed * N_WEIGHTS + (uint64_t)weight) << 32 }, bytes,
	            WEIGHT_BYTES);
}

const tcopy_array *weight_array(int weight, uint64_t seed)
{
	static uint8_t bytes[N_WEIGHTS][WEIGHT_BYTES];
	static tcopy_array arrays[N_WEIGHTS];

	fill(bytes[weight], weight, seed);
	arrays[weight] = rig_array(bytes[weight], TCOPY_UINT8, 1, weight_shape);
	return &arrays[weight];
}

tcopy_status model_try(tcopy_client *client, struct model model)
{
	tcopy_put_options put = { .size = sizeof(put), .device = rig.device, .mode = model.mode };
	tcopy_publish_options options = { .size = sizeof(options),
		                          .evict = model.evict,
		                          .persistent = model.persistent };
	tcopy_operand inputs[N_WEIGHTS];
	tcopy_tensor tensors[N_WEIGHTS];
	tcopy_entry entries[N_WEIGHTS];
	tcopy_status status;

	for (int i = 0; i < N_WEIGHTS; i++)
		inputs[i] = (tcopy_operand){ .array = weight_array(i, model.seed) };
	status = tcopy_put(client, inputs, N_WEIGHTS, &put, tensors);
	if (status != TCOPY_OK)
		return status;

	for (int i = 0; i < N_WEIGHTS; i++)
		entries[i] = (tcopy_entry){ keys[i], tensors[i] };
	status = tcopy_publish(client, model.name, entries, N_WEIGHTS, &options, NULL);
	for (int i = 0; i < N_WEIGHTS; i++)
		tcopy_delete(client, tensors[i]);
	tcopy_drain(client, TCOPY_FOREVER);
	return status;
}

tcopy_bundle *open_name(tcopy_client *client, const char *name, bool writable)
{
	tcopy_open_options options = { .size = sizeof(options), .writable = writable };
	tcopy_bundle *bundle;

	ck_assert_ok(tcopy_open(client, name, &options, &bundle));
	return bundle;
}

tcopy_status try_open(tcopy_client *client, const char *name)
{
	tcopy_bundle *bundle;
	tcopy_status status = tcopy_open(client, name, NULL, &bundle);

	if (status == TCOPY_OK)
		tcopy_bundle_close(bundle);
	return status;
}

void weight_check(tcopy_client *client, const tcopy_bundle *bundle, int weight, uint64_t seed)
{
	static uint8_t found[WEIGHT_BYTES], expected[WEIGHT_BYTES];
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_bundle_find(bundle, keys[weight], &tensor));
	ck_assert_str_eq(rig_describe(client, tensor).device, rig.device);
	rig_read(client, tensor, found);
	fill(expected, weight, seed);
	ck_assert_bytes(found, expected, WEIGHT_BYTES);
}

void model_check(tcopy_client *client, const char *name, uint64_t seed)
{
	tcopy_bundle *bundle = open_name(client, name, false);

	for (int i = 0; i < N_WEIGHTS; i++)
		weight_check(client, bundle, i, seed);
	tcopy_bundle_close(bundle);
}

void weight_write(const char *name, int weight, uint64_t seed)
{
	tcopy_bundle *bundle = open_name(rig.client, name, true);
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_bundle_find(bundle, keys[weight], &tensor));
	rig_write(rig.client, tensor, weight_array(weight, seed)->data);
	tcopy_bundle_close(bundle);
}

void weight_update(const char *name, int weight, uint64_t seed)
{
	tcopy_change change = { keys[weight], { .array = weight_array(weight, seed) } };

	ck_assert_ok(tcopy_update(rig.client, name, &change, 1, NULL, NULL));
}

tcopy_status evict_to(const char *name, const char *tier)
{
	return tcopy_evict(
		rig.client, name,
		&(tcopy_evict_options){ .size = sizeof(tcopy_evict_options), .to = tier });
}

const json_t *name_row(const char *name)
{
	static json_t *rows;
	json_t *row;
	char *text;
	size_t i;

	ck_assert_ok(tcopy_report_names(rig.client, &text));
	json_decref(rows);
	rows = json_loads(text, 0, NULL);
	free(text);
	json_array_foreach(rows, i, row)
		if (strcmp(json_string_value(json_object_get(row, "name")), name) == 0)
			return row;
	return NULL;
}

const char *tier_of(const char *name)
{
	const json_t *row = name_row(name);

	return row ? json_string_value(json_object_get(row, "tier")) : "gone";
}

int64_t name_number(const char *name, const char *field)
{
	const json_t *value = json_object_get(name_row(name), field);

	ck_assert_msg(json_is_integer(value) || json_is_boolean(value), "%s has no %s", name,
	              field);
	return json_is_boolean(value) ? json_is_true(value) : json_integer_value(value);
}

int64_t metric(const char *sample)
{
	char start[128];
	const char *line;
	int64_t value;
	char *text;

	snprintf(start, sizeof(start), "\n%s ", sample);
	ck_assert_ok(tcopy_report_metrics(rig.client, &text));
	line = strstr(text, start);
	ck_assert_msg(line, "the metrics have no %s", sample);
	value = strtoll(line + strlen(start), NULL, 10);
	free(text);
	return value;
}

int count_files(const char *ending)
{
	DIR *folder = opendir("state");
	const struct dirent *entry;
	int count = 0;

	ck_assert_ptr_nonnull(folder);
	while ((entry = readdir(folder))) {
		size_t length = strlen(entry->d_name);

		count += length >= strlen(ending) &&
		         strcmp(entry->d_name + length - strlen(ending), ending) == 0;
	}
	closedir(folder);
	return count;
}

bool state_is_tidy(void)
{
	DIR *folder = opendir("state");
	int64_t n_bytes = 0, n_other_files = 2; /* "lock" and "versions" */
	json_t *rows, *row;
	char *text;
	size_t i;

	ck_assert_ok(tcopy_report_names(rig.client, &text));
	rows = json_loads(text, 0, NULL);
	json_array_foreach(rows, i, row) {
		n_bytes += json_integer_value(json_object_get(row, "disk_bytes"));
		n_other_files += json_is_true(json_object_get(row, "persistent"));
	}
	json_decref(rows);
	free(text);

	ck_assert_ptr_nonnull(folder);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		struct stat status = { 0 };

		fstatat(dirfd(folder), entry->d_name, &status, 0);
		if (strstr(entry->d_name, ".data"))
			n_bytes -= MAX(status.st_size, 1);
		else if (entry->d_name[0] != '.')
			n_other_files -= strstr(entry->d_name, ".new") ? INT32_MAX : 1;
	}
	closedir(folder);
	return n_bytes == 0 && n_other_files == 0;
}

void kill_all_and_forget(void)
{
	char pattern[sizeof(rig.socket) + 1];
	pid_t pid = (pid_t)rig_status("pid");
	glob_t found;

	kill(rig.daemon, SIGSTOP);
	kill(pid, SIGKILL);
	rig_kill_daemon();
	snprintf(pattern, sizeof(pattern), "%s*", rig.socket);
	ck_assert_int_eq(glob(pattern, 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++)
		unlink(found.gl_pathv[i]);
	globfree(&found);
}

void reboot(const char *const *arguments)
{
	kill_all_and_forget();
	rig_restart(arguments);
}
