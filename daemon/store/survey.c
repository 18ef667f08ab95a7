#include "daemon/store/survey.h"

static uint32_t last_mark;

static void count_storage(struct survey *survey, struct storage *storage, bool ends)
{
	const struct heap *heap = storage_heap(storage);
	bool counts = !heap->key.borrowed && (!survey->device || survey->device == heap->device);
	uint64_t n_bytes = counts ? storage->n_bytes : 0;

	if (storage->survey != survey->mark) {
		storage->survey = survey->mark;
		storage->n_refs_seen = 0;
		survey->holdings.n_bytes += n_bytes;
	}
	if (ends && ++storage->n_refs_seen == storage->n_refs)
		survey->holdings.n_exclusive_bytes += n_bytes;
}

/* Its entries are met when it first is, and again if all its references turn out to end. */
static void count_bundle(struct survey *survey, struct bundle *bundle, bool ends)
{
	bool is_new = bundle->survey != survey->mark;

	bundle->n_refs_seen = (is_new ? 0 : bundle->n_refs_seen) + ends;
	bundle->survey = survey->mark;
	survey->bundle_ends = ends && bundle->n_refs_seen == bundle->object.n_refs;
	if (is_new || survey->bundle_ends) {
		survey->bundle = bundle_ref(bundle);
		survey->n_entries_left = bundle_count(bundle);
	}
}

static void count_grant(struct survey *survey, const struct grant *grant, bool ends)
{
	struct holdings *holdings = &survey->holdings;
	struct tensor *tensor = tensor_of(grant->object);
	struct version *version = grant->version;

	if (tensor)
		count_storage(survey, tensor->storage, ends);
	else
		count_bundle(survey, bundle_of(grant->object), ends);

	if (version && version->survey != survey->mark) {
		size_t list = version->superseded ? HOLDINGS_SUPERSEDED : HOLDINGS_CURRENT;

		version->survey = survey->mark;
		holdings->n_versions++;
		if (holdings->n_listed[list] < HOLDINGS_MAX_VERSIONS)
			holdings->listed[list][holdings->n_listed[list]++] = version_ref(version);
	}
}

static void count_item(struct survey *survey, struct table_link *link)
{
	const struct handle *handle = (const struct handle *)link;
	const struct name *name;

	switch (survey->stage) {
	case SURVEY_PARKED:
		if (handle->is_parked)
			count_storage(survey, handle_tensor(handle)->storage, false);
		break;
	case SURVEY_TOKENS:
		count_grant(survey, &token_of_unread(link)->grant, survey->tokens_end);
		break;
	case SURVEY_HANDLES:
		count_grant(survey, &handle->grant, true);
		break;
	default:
		name = ((const struct ephemeral *)link)->name;
		if (name->bundle)
			count_grant(survey,
			            &(struct grant){ &name->bundle->object, name->version, false },
			            true);
	}
}

static void begin_stage(struct survey *survey, enum survey_stage stage)
{
	struct holdings *holdings = &survey->holdings;
	struct session *session = survey->session;

	table_cursor_deinit(&survey->items);
	survey->stage = stage;
	if (stage == SURVEY_TOKENS) {
		holdings->n_parked_bytes = holdings->n_bytes;
		holdings->n_bytes = 0;
	} else if (stage == SURVEY_HANDLES) {
		holdings->n_token_bytes = holdings->n_bytes;
	}
	/* Parked bytes are a count of their own. */
	if (stage <= SURVEY_TOKENS)
		survey->mark = ++last_mark;
	if (stage < SURVEY_END)
		table_cursor_init(&survey->items, stage == SURVEY_TOKENS ? &session->sender.tokens
		                                  : stage == SURVEY_NAMES
		                                          ? &session->ephemerals
		                                          : &session->handles.table);
}

static void begin_session(struct survey *survey, struct session *session)
{
	struct holdings *holdings = &survey->holdings;

	if (session->id < survey->first_id)
		return;

	holdings->n_stranded_bytes = leaseholder_count_stranded(&session->leaseholder,
	                                                        survey->device);
	chores_spend(&survey->store->chores, (int)table_count(&session->leaseholder.leases) / 4);
	if (!session_is_open(session) && table_count(&session->sender.tokens) == 0 &&
	    holdings->n_stranded_bytes == 0)
		return;

	holdings->n_bytes = holdings->n_exclusive_bytes = holdings->n_versions = 0;
	session_hold(survey->session = session);
	begin_stage(survey, SURVEY_PARKED);
}

/* Returns whether to go on. */
static bool end_session(struct survey *survey)
{
	struct holdings *holdings = &survey->holdings;
	bool goes_on = survey->visit(survey, survey->session, holdings);

	for (size_t list = 0; list < ARRAY_SIZE(holdings->listed); list++)
		while (holdings->n_listed[list] > 0)
			version_unref(holdings->listed[list][--holdings->n_listed[list]]);
	session_release(survey->session);
	survey->session = NULL;
	return goes_on;
}

/* Returns false at the end. */
static bool count_next(struct survey *survey)
{
	if (survey->bundle && survey->n_entries_left > 0) {
		count_storage(survey,
		              placement_at(&survey->bundle->placement, --survey->n_entries_left),
		              survey->bundle_ends);
	} else if (survey->bundle) {
		bundle_unref(survey->bundle);
		survey->bundle = NULL;
	} else if (survey->items.link) {
		count_item(survey, table_cursor_take(&survey->items));
	} else if (survey->session && survey->stage < SURVEY_END) {
		begin_stage(survey, survey->stage + 1);
	} else if (survey->session) {
		return end_session(survey);
	} else if (survey->sessions.link) {
		begin_session(survey, table_cursor_take(&survey->sessions));
	} else {
		return false;
	}
	return true;
}

static bool survey_step(struct chore *chore)
{
	struct survey *survey = CONTAINER_OF(chore, struct survey, chore);
	struct store *store = survey->store;
	const struct session *next;

	do {
		if (!chores_spend(&store->chores, 1))
			return false;
	} while (count_next(survey));

	next = table_cursor_take(&survey->sessions);
	table_cursor_deinit(&survey->sessions);
	DL_DELETE(store->surveys, survey);
	if (store->surveys)
		chores_queue(&store->chores, &store->surveys->chore);
	survey->done(survey, next ? next->id : 0);
	return true;
}

void survey_start(struct survey *survey, struct store *store)
{
	survey->store = store;
	survey->chore.step = survey_step;
	table_cursor_init(&survey->sessions, &store->sessions);
	DL_APPEND(store->surveys, survey);
	if (store->surveys == survey)
		chores_start(&store->chores, &survey->chore);
}
