#include "daemon/store/shortage.h"

#include <stdlib.h>

#include "daemon/store/survey.h"

#define N_NAMED 3
/* About a millisecond of looking. Later names go unnamed. */
#define MAX_NAMES 20000

struct holder {
	uint64_t n_bytes;
	uint64_t n_exclusive_bytes; /* these come first: many clients may hold one name's bytes */
	const struct name *name;
	struct error text; /* of a client */
};

struct shortage {
	struct survey survey;
	struct waiter *waiter;
	struct error error;
	struct holder largest[N_NAMED];
};

static bool holds_more(const struct holder *a, const struct holder *b)
{
	return a->n_exclusive_bytes != b->n_exclusive_bytes
	               ? a->n_exclusive_bytes > b->n_exclusive_bytes
	               : a->n_bytes > b->n_bytes;
}

/* Makes room for one that holds so much, and returns its place, or NULL if it is not among them. */
static struct holder *rank(struct holder largest[N_NAMED], uint64_t n_bytes, uint64_t n_exclusive)
{
	struct holder holder;
	size_t place = 0;

	holder.n_bytes = n_bytes;
	holder.n_exclusive_bytes = n_exclusive;
	while (place < N_NAMED && !holds_more(&holder, &largest[place]))
		place++;
	if (place == N_NAMED)
		return NULL;

	memmove(&largest[place + 1], &largest[place], (N_NAMED - 1 - place) * sizeof(holder));
	largest[place] = (struct holder){ .n_bytes = n_bytes, .n_exclusive_bytes = n_exclusive };
	return &largest[place];
}

static void name_names(const struct names *names, const struct device *device, struct error *error)
{
	struct holder largest[N_NAMED] = { 0 };
	size_t n_seen = 0;

	for (const struct name *name = table_first(&names->table); name && n_seen++ < MAX_NAMES;
	     name = table_next(&name->link)) {
		const struct placement *placement = name->bundle ? &name->bundle->placement : NULL;
		struct holder *holder = placement && placement->home == device &&
		                                        !placement->has_borrowed
		                                ? rank(largest, placement->n_bytes, 0)
		                                : NULL;

		if (holder)
			holder->name = name;
	}
	for (size_t i = 0; i < N_NAMED && largest[i].name; i++)
		error_append(error, "%s%s (%s)", i ? ", " : "; the largest names there: ",
		             text_quote(largest[i].name->chars).chars,
		             text_size(largest[i].n_bytes).chars);
}

static void name_largest_channel(const struct channels *channels, const struct device *device,
                                 struct error *error)
{
	const struct channel *largest = NULL;

	for (const struct channel *channel = table_first(&channels->all); channel;
	     channel = table_next(&channel->link))
		if (channel->device == device && channel->slots_storage &&
		    (!largest || channel->slots_storage->n_bytes > largest->slots_storage->n_bytes))
			largest = channel;
	if (largest)
		error_append(error, "; the largest of `tcopyctl channels` there: %s (%s)",
		             text_quote(largest->name).chars,
		             text_size(largest->slots_storage->n_bytes).chars);
}

static bool visit(struct survey *survey, const struct session *session,
                  const struct holdings *holdings)
{
	struct holder *holder = rank(CONTAINER_OF(survey, struct shortage, survey)->largest,
	                             holdings->n_bytes + holdings->n_stranded_bytes,
	                             holdings->n_exclusive_bytes + holdings->n_stranded_bytes);

	if (!holder)
		return true;

	error_append(&holder->text, "pid %d (%s%s) holds %s", session->peer.pid,
	             text_quote(session->command).chars,
	             session->state == SESSION_GONE ? ", gone" : "",
	             text_size(holder->n_bytes).chars);
	if (holdings->n_token_bytes > 0)
		error_append(&holder->text,
		             ", %s in tokens or queue items that nobody has read (`tcopyctl "
		             "revoke` ends them)",
		             text_size(holdings->n_token_bytes).chars);
	if (holdings->n_parked_bytes > 0)
		error_append(&holder->text, ", %s dropped but parked until its next call",
		             text_size(holdings->n_parked_bytes).chars);
	if (holdings->n_stranded_bytes > 0)
		error_append(&holder->text, ", %s free but still mapped there (is it stopped?)",
		             text_size(holdings->n_stranded_bytes).chars);
	return true;
}

static void on_surveyed(struct survey *survey, uint64_t next_id UNUSED)
{
	struct shortage *shortage = CONTAINER_OF(survey, struct shortage, survey);

	for (size_t i = 0; i < N_NAMED && shortage->largest[i].n_bytes > 0; i++)
		error_append(&shortage->error, "; %s", shortage->largest[i].text.message);
	shortage->waiter->done(shortage->waiter, &shortage->error);
	free(shortage);
}

void shortage_explain(struct store *store, const struct device *device, const struct error *error,
                      struct waiter *waiter)
{
	struct shortage *shortage = error->code == ERROR_OUT_OF_MEMORY && device
	                                    ? calloc(1, sizeof(*shortage))
	                                    : NULL;

	if (!shortage) {
		waiter->done(waiter, error);
		return;
	}

	shortage->waiter = waiter;
	shortage->error = *error;
	name_names(&store->names, device, &shortage->error);
	name_largest_channel(&store->channels, device, &shortage->error);
	shortage->survey.device = device;
	shortage->survey.tokens_end = true;
	shortage->survey.visit = visit;
	shortage->survey.done = on_surveyed;
	survey_start(&shortage->survey, store);
}
