/*
 * chaos-tenant DEVICE SEED PLACE: reads and prefetches any model, and publishes, updates, writes
 * and evicts its own, until the ledger says that the test is over. Then it checks its own.
 *
 * A model's metadata has the seed with which each weight was published. Only the last weight is
 * written in place.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/base/util.h"
#include "tests/chaos/peek.h"
#include "tests/chaos/weights.h"

#define IN_PLACE (N_MODEL_WEIGHTS - 1)
#define REFUSED_PAUSE_US_PER_MIB 1000
#define ATTEMPT(call) attempt(call, #call)

static const char *const names[N_MODELS] = { "0", "1", "2", "3", "4", "5", "6", "7", "8", "9" };
static const char *const keys[N_MODEL_WEIGHTS] = { "a", "b", "c", "d" };
static struct actor actor;

/* The others may be holding all the room. */
static bool attempt(tcopy_status status, const char *call)
{
	if (status != TCOPY_ERROR_OUT_OF_MEMORY)
		return actor_accept(&actor, status, call);
	actor.ledger->n_refused++;
	usleep((useconds_t)(actor.ledger->n_model_bytes / (int64_t)MIB * REFUSED_PAUSE_US_PER_MIB));
	return false;
}

static int pick(int count)
{
	return (int)random_between(&actor.random, 0, count - 1);
}

/* One weight's words and metadatum. It points into itself. */
struct input {
	int64_t count;
	tcopy_array array;
	char seed[24];
};

static tcopy_metadatum input_init(struct input *input, struct weight weight, uint64_t seed)
{
	input->count = weight_count_words(actor.ledger, weight);
	input->array = (tcopy_array){ .size = sizeof(tcopy_array),
		                      .data = weight_make_words(actor.ledger, weight, seed),
		                      .dtype = TCOPY_INT64,
		                      .rank = 1,
		                      .shape = &input->count };
	snprintf(input->seed, sizeof(input->seed), "%" PRIu64, seed);
	return (tcopy_metadatum){ keys[weight.number], input->seed };
}

static void note_files_are_current(int model)
{
	struct tenancy *tenancy = &actor.ledger->tenancies[model];

	for (int i = 0; i < N_MODEL_WEIGHTS && model_is_persistent(model); i++)
		ledger_raise(&tenancy->lasting_seeds[i], tenancy->seeds[i]);
}

static void note_version(int model, uint64_t version)
{
	struct tenancy *tenancy = &actor.ledger->tenancies[model];

	if (version <= tenancy->version)
		fail("model %d got version %" PRIu64 " after %" PRIu64, model, version,
		     tenancy->version);
	tenancy->version = version;
	tenancy->is_in_doubt = false;
	note_files_are_current(model);
	actor.ledger->n_publishes++;
}

static void publish(int model)
{
	struct tenancy *tenancy = &actor.ledger->tenancies[model];
	uint64_t seed = ++tenancy->last_seed, version;
	tcopy_metadatum metadata[N_MODEL_WEIGHTS];
	tcopy_put_options put = { .size = sizeof(put), .device = actor.device };
	tcopy_publish_options options = { .size = sizeof(options),
		                          .metadata = metadata,
		                          .n_metadata = N_MODEL_WEIGHTS,
		                          .evict = TCOPY_EVICT_SPILL,
		                          .persistent = model_is_persistent(model) };
	struct input inputs[N_MODEL_WEIGHTS];
	tcopy_operand operands[N_MODEL_WEIGHTS];
	tcopy_tensor tensors[N_MODEL_WEIGHTS];
	tcopy_entry entries[N_MODEL_WEIGHTS];
	bool ok;

	for (int i = 0; i < N_MODEL_WEIGHTS; i++) {
		metadata[i] = input_init(&inputs[i], (struct weight){ model, i }, seed);
		operands[i] = (tcopy_operand){ .array = &inputs[i].array };
	}
	ok = ATTEMPT(tcopy_put(actor.client, operands, N_MODEL_WEIGHTS, &put, tensors));
	for (int i = 0; i < N_MODEL_WEIGHTS; i++)
		free(inputs[i].array.data);
	if (!ok)
		return;

	for (int i = 0; i < N_MODEL_WEIGHTS; i++)
		entries[i] = (tcopy_entry){ keys[i], tensors[i] };
	tenancy->is_in_doubt = true;
	if (TRY(&actor, tcopy_publish(actor.client, names[model], entries, N_MODEL_WEIGHTS,
	                              &options, &version))) {
		for (int i = 0; i < N_MODEL_WEIGHTS; i++)
			tenancy->seeds[i] = seed;
		note_version(model, version);
	}
	tcopy_delete_all(actor.client);
}

static void update(int model)
{
	struct tenancy *tenancy = &actor.ledger->tenancies[model];
	struct weight weight = { model, pick(N_MODEL_WEIGHTS) };
	uint64_t seed = ++tenancy->last_seed, version;
	struct input input;
	tcopy_metadatum metadatum = input_init(&input, weight, seed);
	tcopy_update_options options = { .size = sizeof(options),
		                         .metadata = &metadatum,
		                         .n_metadata = 1 };
	tcopy_change change = { metadatum.key, { .array = &input.array } };

	tenancy->is_in_doubt = true;
	if (ATTEMPT(tcopy_update(actor.client, names[model], &change, 1, &options, &version))) {
		tenancy->seeds[weight.number] = seed;
		note_version(model, version);
	}
	free(input.array.data);
}

static bool map(const tcopy_bundle *bundle, int number, tcopy_mapping **mapping)
{
	tcopy_tensor tensor;

	return TRY(&actor, tcopy_bundle_find(bundle, keys[number], &tensor)) &&
	       TRY(&actor, tcopy_map(actor.client, tensor, mapping));
}

/* The mapping alone holds the memory, whatever becomes of the daemon. */
static void write_in_place(int model)
{
	tcopy_open_options options = { .size = sizeof(options), .writable = true };
	struct tenancy *tenancy = &actor.ledger->tenancies[model];
	struct weight weight = { model, IN_PLACE };
	uint64_t seed = ++tenancy->last_seed;
	tcopy_mapping *mapping;
	tcopy_bundle *bundle;
	uint64_t *words;
	bool is_mapped;

	if (!ATTEMPT(tcopy_open(actor.client, names[model], &options, &bundle)))
		return;
	is_mapped = map(bundle, IN_PLACE, &mapping);
	tcopy_bundle_close(bundle);
	if (!is_mapped)
		return;

	usleep((useconds_t)pick(20000));
	words = weight_make_words(actor.ledger, weight, seed);
	/* A GPU's write is over once a read has followed it. */
	if (!poke(actor.device, tcopy_mapping_data(mapping), words,
	          (size_t)weight_count_words(actor.ledger, weight) * sizeof(*words)) ||
	    !peek(actor.device, tcopy_mapping_data(mapping), words, sizeof(*words)))
		fail("the driver cannot write a weight");
	tenancy->seeds[IN_PLACE] = seed;
	actor.ledger->n_writes++;
	tcopy_unmap(mapping);
	free(words);
}

static void evict(int model)
{
	tcopy_evict_options options = { .size = sizeof(options), .to = pick(3) ? "disk" : "cpu" };
	tcopy_status status = tcopy_evict(actor.client, names[model], &options);

	if (status != TCOPY_ERROR_CONFLICT && ATTEMPT(status) && strcmp(options.to, "disk") == 0)
		note_files_are_current(model);
}

static uint64_t published_seed(const tcopy_bundle *bundle, int number)
{
	size_t count;
	const tcopy_metadatum *metadata = tcopy_bundle_metadata(bundle, &count);

	for (size_t i = 0; metadata && i < count; i++)
		if (strcmp(metadata[i].key, keys[number]) == 0)
			return strtoull(metadata[i].value, NULL, 10);
	fail("a model has lost its metadata");
}

/* Returns whether it could be opened, or has no need to be there. */
static bool check(int model)
{
	const struct tenancy *tenancy = &actor.ledger->tenancies[model];
	tcopy_mapping *mappings[N_MODEL_WEIGHTS] = { 0 };
	uint64_t least[N_MODEL_WEIGHTS], published[N_MODEL_WEIGHTS];
	uint64_t version = tenancy->version;
	tcopy_bundle *bundle;
	tcopy_status status;
	bool ok = true;

	for (int i = 0; i < N_MODEL_WEIGHTS; i++)
		least[i] = tenancy->seeds[i];
	status = tcopy_open(actor.client, names[model], NULL, &bundle);
	if (status == TCOPY_ERROR_NOT_FOUND && least[0] == 0)
		return true;
	if (!ATTEMPT(status))
		return false;

	if (tcopy_bundle_version(bundle) < version)
		fail("model %d has gone back from version %" PRIu64, model, version);
	for (int i = 0; i < N_MODEL_WEIGHTS; i++) {
		published[i] = published_seed(bundle, i);
		ok = ok && map(bundle, i, &mappings[i]);
	}
	tcopy_bundle_close(bundle);

	for (int i = 0; i < N_MODEL_WEIGHTS; i++) {
		_Atomic uint64_t exact = published[i];

		if (ok)
			weight_verify(&actor, (struct weight){ model, i },
			              tcopy_mapping_data(mappings[i]), MAX(least[i], published[i]),
			              i == IN_PLACE ? &tenancy->last_seed : &exact);
		tcopy_unmap(mappings[i]);
	}
	actor.ledger->n_checks += ok;
	return ok;
}

static void prefetch(int model)
{
	if (actor.ledger->tenancies[model].seeds[0] > 0)
		TRY(&actor, tcopy_prefetch(actor.client, names[model]));
}

static void change(int model)
{
	const struct tenancy *tenancy = &actor.ledger->tenancies[model];
	int dice = pick(8);

	if (dice == 0 || tenancy->seeds[0] == 0)
		publish(model);
	else if (dice < 3 || tenancy->is_in_doubt)
		update(model);
	else if (dice < 6)
		write_in_place(model);
	else
		evict(model);
}

/*
 * A client keeps its idle mappings for a while, and a restarted daemon cannot recall them. A GPU's
 * memory that may have had a writer in a crash is evicted only on request.
 */
static void check_own_models(int place)
{
	tcopy_disconnect(actor.client);
	TRY(&actor, tcopy_connect(NULL, &actor.client));
	for (int model = place; model < N_MODELS; model += N_TENANTS)
		tcopy_evict(actor.client, names[model], NULL);
	for (int model = place; model < N_MODELS; model += N_TENANTS)
		while (!check(model))
			usleep(10000);
}

static void begin_step(void)
{
	actor.era = actor.ledger->era;
	actor.oldest_era = actor.era;
}

int main(int argc, char **argv)
{
	int place = actor_init(&actor, argc, argv);

	while (!actor.ledger->is_over) {
		int model = pick(N_MODELS);

		begin_step();
		if (pick(2))
			change(place + N_TENANTS * pick((N_MODELS - 1 - place) / N_TENANTS + 1));
		else if (pick(6))
			check(model);
		else
			prefetch(model);
		tcopy_unpark();
		actor.ledger->n_steps++;
	}
	begin_step();
	check_own_models(place);
	tcopy_disconnect(actor.client);
	return EXIT_SUCCESS;
}
