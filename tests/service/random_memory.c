/*
 * A seeded mix of publishes, views, deletes, forks and restarts. Every mapping, however old, keeps
 * its bytes, and reserved memory comes back within its bound. $SEEDS runs more than the usual few.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/service/memory_bound.h"
#include "tests/support/random.h"

#define N_NAMES 5
#define N_HELD 12
#define N_CHILDREN 3
#define MAX_TENSORS 12
#define N_STEPS 60
#define LIMIT_BYTES (2 * GIB)

/* All the bytes of a tensor are the same, and none is 0, as a discarded page's are. */
struct held {
	tcopy_mapping *mapping;
	int64_t n_bytes;
	uint8_t value;
};

static struct random source;
static struct held held[N_HELD];
static struct child {
	pid_t pid;
	int go; /* it checks what it has inherited when this closes */
} children[N_CHILDREN];

static int64_t below(int64_t limit)
{
	return random_between(&source, 0, limit - 1);
}

static bool is_whole(const struct held *one)
{
	const uint8_t *bytes = tcopy_mapping_data(one->mapping);

	return !bytes ||
	       (bytes[0] == one->value && memcmp(bytes, bytes + 1, one->n_bytes - 1) == 0);
}

static bool all_are_whole(void)
{
	for (size_t i = 0; i < N_HELD; i++)
		if (!is_whole(&held[i]))
			return false;
	return true;
}

static void let_go(struct held *one)
{
	ck_assert(is_whole(one));
	tcopy_unmap(one->mapping);
	*one = (struct held){ 0 };
}

static void hold(tcopy_tensor tensor, uint8_t value)
{
	int64_t n_bytes = rig_describe(rig.client, tensor).shape[0], first = below(n_bytes);
	struct held *one = &held[below(N_HELD)];
	tcopy_tensor view = rig_view(rig.client, tensor, SHAPE(n_bytes - first), NULL, first);

	let_go(one);
	*one = (struct held){ .n_bytes = n_bytes - first, .value = value };
	ck_assert_ok(tcopy_map(rig.client, view, &one->mapping));
	ck_assert_ok(tcopy_delete(rig.client, view));
}

static const char *some_name(void)
{
	return (const char *[N_NAMES]){ "a", "b", "c", "d", "e" }[below(N_NAMES)];
}

/* It publishes only some of what it puts. A key is its tensor's value. */
static void publish(void)
{
	static const int64_t most_bytes[] = { 1000, 100 * KIB, 3 * MIB, 20 * MIB };
	tcopy_put_options options = { .size = sizeof(options), .mode = below(4) ? 0600 : 0644 };
	size_t count = 1 + below(MAX_TENSORS), n_entries = 0;
	tcopy_operand inputs[MAX_TENSORS] = { 0 };
	tcopy_tensor tensors[MAX_TENSORS];
	tcopy_entry entries[MAX_TENSORS];
	tcopy_array arrays[MAX_TENSORS];
	int64_t sizes[MAX_TENSORS];
	char keys[MAX_TENSORS][2] = { 0 };
	int64_t first_value = 1 + below(100);
	static const int64_t repeated[] = { 0 };

	for (size_t i = 0; i < count; i++) {
		sizes[i] = 1 + below(most_bytes[below(4)]);
		keys[i][0] = (char)(first_value + (int64_t)i);
		arrays[i] = rig_array(keys[i], TCOPY_UINT8, 1, &sizes[i]);
		arrays[i].strides = repeated;
		inputs[i].array = &arrays[i];
	}
	ck_assert_ok(tcopy_put(rig.client, inputs, count, &options, tensors));
	for (size_t i = 0; i < count; i++)
		if (i == 0 || below(3) == 0)
			entries[n_entries++] = (tcopy_entry){ keys[i], tensors[i] };
	ck_assert_ok(tcopy_publish(rig.client, some_name(), entries, n_entries, NULL, NULL));
	hold(tensors[count - 1], (uint8_t)keys[count - 1][0]);
	for (size_t i = 0; i < count; i++)
		ck_assert_ok(tcopy_delete(rig.client, tensors[i]));
}

static void open_and_hold_or_publish(void)
{
	const tcopy_entry *entry;
	tcopy_bundle *bundle;
	size_t count;

	if (tcopy_open(rig.client, some_name(), NULL, &bundle) == TCOPY_ERROR_NOT_FOUND)
		return;
	entry = tcopy_bundle_entries(bundle, &count);
	entry += below((int64_t)count);
	if (below(3))
		hold(entry->tensor, (uint8_t)entry->key[0]);
	else
		ck_assert_ok(tcopy_publish(rig.client, some_name(), entry, 1, NULL, NULL));
	tcopy_bundle_close(bundle);
}

static void join(struct child *child)
{
	if (!child->pid)
		return;
	ck_assert_int_eq(write(child->go, "", 1), 1);
	close(child->go);
	rig_join(child->pid);
	child->pid = 0;
}

/* Half of the children close their connections, as a program does before it becomes a daemon. */
static void fork_reader(void)
{
	struct child *child = &children[below(N_CHILDREN)];
	bool hangs_up = below(2);
	int ends[2];
	char byte;

	join(child);
	ck_assert_int_eq(pipe(ends), 0);
	child->pid = fork();
	if (child->pid == 0) {
		dup2(ends[0], STDIN_FILENO);
		close(ends[1]);
		if (hangs_up)
			closefrom(3);
		_exit(read(STDIN_FILENO, &byte, 1) != 1 || !all_are_whole());
	}
	close(ends[0]);
	child->go = ends[1];
}

/* A request that cannot fit makes the daemon give up all that it can. */
static void squeeze(void)
{
	tcopy_create_options options = { .size = sizeof(options) };
	tcopy_tensor tensor;

	ck_assert_int_eq(
		tcopy_create(rig.client, TCOPY_UINT8, SHAPE(LIMIT_BYTES), &options, &tensor),
		TCOPY_ERROR_OUT_OF_MEMORY);
}

static void restart(void)
{
	rig_crash();
	ck_assert_soon(tcopy_delete_all(rig.client) == TCOPY_OK);
}

static void take_step(void)
{
	int64_t choice = below(20);

	if (choice < 6)
		publish();
	else if (choice < 11)
		open_and_hold_or_publish();
	else if (choice < 13)
		tcopy_unpublish(rig.client, some_name());
	else if (choice < 15)
		let_go(&held[below(N_HELD)]);
	else if (choice < 17)
		fork_reader();
	else if (choice < 18)
		restart();
	else
		squeeze();
}

static void run_round(void)
{
	for (int step = 0; step < N_STEPS; step++)
		take_step();
	squeeze();
	ck_assert(all_are_whole());

	/*
	 * A mapping that the daemon cannot account for keeps its whole segment, outside the bound.
	 */
	for (size_t i = 0; i < N_CHILDREN; i++)
		join(&children[i]);
	tcopy_leave(rig.client);
	for (size_t i = 0; i < N_HELD; i++)
		let_go(&held[i]);
	for (int i = 0; i < N_HELD; i++)
		open_and_hold_or_publish();
	for (int i = 0; i < N_NAMES; i++)
		publish();
	squeeze();
	ck_assert(memory_is_within_bound());
	ck_assert_int_le(memory_count_resident(), rig_bytes_reserved());
	for (size_t i = 0; i < N_HELD; i++)
		let_go(&held[i]);
}

static int count_seeds(void)
{
	const char *seeds = getenv("SEEDS");

	return rig_has_gpu() ? 0 : seeds ? (int)strtol(seeds, NULL, 10) : 3;
}

TEST_LOOP(no_mapping_loses_a_byte_and_reserved_memory_keeps_its_bound, count_seeds())
{
	rig_restart(ARGUMENTS("--supervise", "--memory-limit", "cpu=2G", "--log-level", "error"));
	source = (struct random){ (uint64_t)_i };
	rig_publish(rig.client, "so that nothing fills the limit", rig_count_on("cpu", 1));
	for (int round = 0; round < 2; round++)
		run_round();
}
