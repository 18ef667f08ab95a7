/*
 * chaos-client DEVICE SEED PLACE: threads that share one client, and take random steps until the
 * ledger says that the test is over. Then it checks every name.
 *
 * Each key of a bundle is its matrix's seed, and so is the key of a token in the metadata.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/base/util.h"
#include "tests/chaos/matrix.h"

#define N_THREADS 3
#define N_MAPPINGS 6
#define MAX_ENTRIES 3
#define TOKEN_TTL_MS 500
#define WAIT_MS 5

struct thread {
	pthread_t id;
	struct actor actor;
	struct mapped_matrix mappings[N_MAPPINGS];
};

static struct thread threads[N_THREADS];

struct label {
	char chars[24];
};

static struct label label_of(uint32_t number)
{
	struct label label;

	snprintf(label.chars, sizeof(label.chars), "%u", number);
	return label;
}

static uint32_t number_of(const char *label)
{
	return (uint32_t)strtoul(label, NULL, 10);
}

static uint32_t pick(struct thread *thread, uint32_t count)
{
	return (uint32_t)random_between(&thread->actor.random, 0, count - 1);
}

static uint64_t latest_version(const struct thread *thread, uint32_t name)
{
	return thread->actor.ledger->latest[name] >> 32;
}

static void note_version(struct thread *thread, uint32_t name, uint64_t version, uint64_t least,
                         uint32_t seed)
{
	_Atomic uint64_t *latest = &thread->actor.ledger->latest[name];
	uint64_t ours = version << 32 | seed;
	uint64_t known = *latest;

	if (version < least)
		fail("name %u went back to version %" PRIu64 ", below %" PRIu64, name, version,
		     least);
	while (known >> 32 < version && !atomic_compare_exchange_weak(latest, &known, ours))
		;
	if (known >> 32 == version && known != ours)
		fail("name %u has had two bundles as version %" PRIu64, name, version);
}

static bool check(struct thread *thread, struct matrix matrix)
{
	if (actor_chance(&thread->actor, 3))
		return matrix_map(&thread->actor, matrix,
		                  &thread->mappings[pick(thread, N_MAPPINGS)]);
	return matrix_verify(&thread->actor, matrix);
}

static void keep_to_itself(struct thread *thread)
{
	struct matrix matrix;

	if (matrix_make(&thread->actor, &matrix))
		check(thread, matrix);
	tcopy_delete(thread->actor.client, matrix.tensor);
}

static bool share(struct actor *actor, struct label *key, char token[TCOPY_TOKEN_SIZE])
{
	tcopy_share_options options = { .size = sizeof(options), .ttl_ms = TOKEN_TTL_MS };
	struct matrix matrix;
	bool ok = matrix_make(actor, &matrix) &&
	          TRY(actor, tcopy_share(actor->client, matrix.tensor, &options, token));

	*key = label_of(matrix.seed);
	tcopy_delete(actor->client, matrix.tensor);
	return ok;
}

static void publish(struct thread *thread)
{
	struct actor *actor = &thread->actor;
	uint32_t name = pick(thread, N_NAMES);
	size_t n_entries = 1 + pick(thread, MAX_ENTRIES);
	struct label keys[MAX_ENTRIES], token_key;
	tcopy_entry entries[MAX_ENTRIES] = { 0 };
	char token[TCOPY_TOKEN_SIZE];
	tcopy_publish_options options = {
		.size = sizeof(options),
		.metadata = &(tcopy_metadatum){ token_key.chars, token },
		.n_metadata = actor_chance(actor, 2),
		.ephemeral = name >= N_LASTING_NAMES && actor_chance(actor, 2),
	};
	bool ok = options.n_metadata == 0 || share(actor, &token_key, token);
	uint64_t before, version;

	for (size_t i = 0; ok && i < n_entries; i++) {
		struct matrix matrix;

		ok = matrix_make(actor, &matrix);
		keys[i] = label_of(matrix.seed);
		entries[i] = (tcopy_entry){ keys[i].chars, matrix.tensor };
	}
	before = latest_version(thread, name);
	if (ok && TRY(actor, tcopy_publish(actor->client, label_of(name).chars, entries, n_entries,
	                                   &options, &version))) {
		note_version(thread, name, version, before + 1, number_of(keys[0].chars));
		actor->ledger->n_publishes++;
	}
	for (size_t i = 0; i < n_entries; i++)
		tcopy_delete(actor->client, entries[i].tensor);
}

static void attach(struct thread *thread, const tcopy_metadatum *token)
{
	struct matrix matrix = { .seed = number_of(token->key) };
	tcopy_status attached = tcopy_attach(thread->actor.client, token->value, &matrix.tensor);

	if (attached != TCOPY_ERROR_NOT_FOUND && TRY(&thread->actor, attached))
		check(thread, matrix);
	tcopy_delete(thread->actor.client, matrix.tensor);
}

static void check_name(struct thread *thread, uint32_t name, bool waits)
{
	uint64_t before = latest_version(thread, name);
	tcopy_open_options options = { .size = sizeof(options),
		                       .newer_than = waits ? before : 0,
		                       .timeout_ms = waits ? WAIT_MS : 0 };
	tcopy_bundle *bundle;
	tcopy_status opened = tcopy_open(thread->actor.client, label_of(name).chars, &options,
	                                 &bundle);
	const tcopy_metadatum *token;
	const tcopy_entry *entries;
	size_t count;

	if ((opened == TCOPY_ERROR_NOT_FOUND && (before == 0 || name >= N_LASTING_NAMES)) ||
	    (opened == TCOPY_ERROR_TIMEOUT && waits) || !TRY(&thread->actor, opened))
		return;

	entries = tcopy_bundle_entries(bundle, &count);
	note_version(thread, name, tcopy_bundle_version(bundle), before + waits,
	             number_of(entries[0].key));
	for (size_t i = 0; i < count; i++)
		check(thread, (struct matrix){ number_of(entries[i].key), entries[i].tensor });
	token = tcopy_bundle_metadata(bundle, &count);
	if (count > 0)
		attach(thread, token);
	tcopy_bundle_close(bundle);
}

static void open_any(struct thread *thread)
{
	check_name(thread, pick(thread, N_NAMES), actor_chance(&thread->actor, 8));
}

static void unpublish_under_lock(struct thread *thread)
{
	struct label name = label_of(N_LASTING_NAMES + pick(thread, N_NAMES - N_LASTING_NAMES));
	tcopy_lock_options options = { .size = sizeof(options), .timeout_ms = WAIT_MS };
	tcopy_lock *lock;
	tcopy_status locked = tcopy_lock_acquire(thread->actor.client, name.chars, &options, &lock);
	tcopy_status unpublished;

	if (locked == TCOPY_ERROR_TIMEOUT || !TRY(&thread->actor, locked))
		return;

	unpublished = tcopy_unpublish(thread->actor.client, name.chars);
	if (unpublished != TCOPY_ERROR_NOT_FOUND)
		TRY(&thread->actor, unpublished);
	tcopy_lock_release(lock);
}

static void check_a_mapping(struct thread *thread)
{
	mapped_matrix_verify(&thread->actor, &thread->mappings[pick(thread, N_MAPPINGS)]);
}

static void begin_step(struct actor *actor)
{
	actor->oldest_era = actor->ledger->era;
	actor->era = actor->oldest_era;
	for (size_t i = 0; i < N_THREADS; i++) {
		uint64_t era = threads[i].actor.era;

		if (era < actor->oldest_era)
			actor->oldest_era = era;
	}
}

static void *thread_main(void *argument)
{
	static void (*const steps[])(struct thread *) = {
		keep_to_itself, publish, open_any, open_any, unpublish_under_lock, check_a_mapping,
	};
	struct thread *thread = argument;
	struct ledger *ledger = thread->actor.ledger;

	while (!ledger->is_over) {
		begin_step(&thread->actor);
		steps[pick(thread, ARRAY_SIZE(steps))](thread);
		ledger->n_steps++;
	}

	begin_step(&thread->actor);
	for (uint32_t name = 0; name < N_NAMES; name++)
		check_name(thread, name, false);
	for (size_t i = 0; i < N_MAPPINGS; i++) {
		mapped_matrix_verify(&thread->actor, &thread->mappings[i]);
		tcopy_unmap(thread->mappings[i].mapping);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	struct actor actor;

	actor_init(&actor, argc, argv);
	for (size_t i = 0; i < N_THREADS; i++) {
		threads[i] = (struct thread){ .actor = actor };
		threads[i].actor.random.state = random_next(&actor.random);
	}
	for (size_t i = 0; i < N_THREADS; i++)
		if (pthread_create(&threads[i].id, NULL, thread_main, &threads[i]) != 0)
			fail("cannot start a thread");
	for (size_t i = 0; i < N_THREADS; i++)
		pthread_join(threads[i].id, NULL);
	tcopy_disconnect(actor.client);
	return EXIT_SUCCESS;
}
