/* The store by itself, with no socket: sessions, a journal that takes notes, and host memory. */
#include <stdio.h>
#include <stdlib.h>

#include "daemon/store/creation.h"
#include "daemon/store/deletion.h"
#include "daemon/store/publishing.h"
#include "daemon/store/session_chores.h"
#include "daemon/store/survey.h"
#include "src/base/log.h"
#include "tests/support/runner.h"

#define N_MANY 10000

static struct event_base *base;
static struct devices devices;
static struct store store;
static struct session alice, bob;
static struct error error;
static struct text changes;
static bool journal_fails;
static struct handle *taken[N_MANY];

static int prepare(struct journal *journal UNUSED, struct bundle *bundle UNUSED,
                   bool is_ephemeral UNUSED, struct record **recordp, struct error *failure UNUSED)
{
	*recordp = NULL;
	return 0;
}

static void await(struct journal *journal UNUSED, struct waiter *waiter)
{
	waiter->done(waiter, NULL);
}

static int apply(struct journal *journal UNUSED, const struct name_change *change,
                 struct error *failure)
{
	if (change->version && journal_fails)
		return error_set(failure, ERROR_SYSTEM, "the journal is full");
	text_append(&changes, "%s=%d ", change->name->chars,
	            change->version ? (int)change->version->number : 0);
	return 0;
}

static void discard(struct journal *journal UNUSED, struct record *record UNUSED)
{
}

static void keep_session(struct session *session UNUSED)
{
}

static void ignore_recall(struct leaseholder *holder UNUSED, uint64_t segment_id UNUSED)
{
}

static void open_session(struct session *session, uid_t uid)
{
	*session = (struct session){ .peer = { .uid = uid, .gid = uid },
		                     .leaseholder.recall = ignore_recall,
		                     .review = keep_session };
	ck_assert_done(session_init(session, &store, &error), error);
}

static void end_session(struct session *session)
{
	if (session_is_open(session))
		session_close(session);
	session_end(session, true);
	store_settle(&store);
}

void runner_set_up(void)
{
	static struct journal journal = { prepare, await, apply, discard };
	static struct device_options options = { .n_threads = 1, .start_timeout_s = 5 };

	setenv("CUDA_VISIBLE_DEVICES", "", 1);
	log_set_level("error", &error);
	base = event_base_new();
	ck_assert_done(store_init(&store, base, &error), error);
	ck_assert_done(devices_init(&devices, base, &options, false, &error), error);
	devices.list[0].allocator->segments.bytes_limit = 64 * MIB;
	store.journal = &journal;
	open_session(&alice, 1001);
	open_session(&bob, 1002);
}

void runner_tear_down(void)
{
	struct name *name;

	end_session(&alice);
	end_session(&bob);
	tokens_deinit(&store.tokens);
	while ((name = table_first(&store.names.table)))
		store_delete_name(&store, name);
	store_settle(&store);
	ck_assert(census.n_storages == 0 && census.n_tensors == 0);
	ck_assert_uint_eq(devices.list[0].allocator->bytes_used, 0);
	for (size_t i = 0; i < N_ALLOWANCES; i++)
		ck_assert(alice.account->used[i] == 0 && bob.account->used[i] == 0);

	session_deinit(&alice);
	session_deinit(&bob);
	ck_assert(devices_deinit(&devices));
	store_deinit(&store);
	event_base_free(base);
}

static void on_created(struct creation *creation UNUSED, struct error *failure)
{
	if (failure)
		ck_abort_msg("%s", failure->message);
}

static struct tensor *create(mode_t mode)
{
	struct creation_item item = { .layout = { DTYPE_UINT8, 1, 0, { 8 }, { 1 }, 0 } };
	struct creation creation = {
		&devices,       devices.list, { .ownership = { 1001, 1001, mode } },
		.items = &item, .n_items = 1, .done = on_created
	};

	if (creation_start(&creation, &error) < 0)
		ck_abort_msg("%s", error.message);
	while (!item.tensor)
		event_base_loop(base, EVLOOP_ONCE);
	return item.tensor;
}

/* Alice's, with the keys "0", "1" and so on. */
static struct bundle *collect(size_t count, mode_t mode)
{
	struct bundle *bundle;
	int r = bundle_new(&store.bundles, alice.account, &bundle, &error);

	for (size_t i = 0; r == 0 && i < count; i++) {
		struct tensor *tensor = create(mode);
		char key[24];

		snprintf(key, sizeof(key), "%zu", i);
		r = bundle_add_tensor(bundle, key, tensor, true, &error);
		tensor_unref(tensor);
	}
	ck_assert_done(r, error);
	ck_assert_int_eq(bundle_seal(bundle, &error), count >= N_MANY);
	store_settle(&store);
	ck_assert_int_eq(bundle->state, BUNDLE_SEALED);
	return bundle;
}

static uint64_t published_version;

static void on_published(struct publishing *publishing UNUSED, uint64_t version,
                         const struct error *failure)
{
	published_version = version;
	if (failure)
		error = *failure;
}

/* Takes the bundle. Returns 0 for a failure. */
static uint64_t publish(struct session *session, const char *name, struct bundle *bundle,
                        bool is_ephemeral)
{
	struct publishing publishing = {
		session, name, "", NULL, is_ephemeral, .done = on_published
	};

	ck_assert_done(publishing_start(&publishing, &(struct grant){ &bundle->object, NULL, true },
	                                &error),
	               error);
	bundle_unref(bundle);
	return published_version;
}

static struct handle *open_name(struct session *session, const char *name)
{
	struct handle *handle;
	struct grant grant;

	ck_assert_done(store_open(&store, name, &session->peer, false, 0, &grant, &error), error);
	ck_assert_done(handles_add(&session->handles, &grant, &handle, &error), error);
	return handle;
}

static void check_deleted(struct deletion *deletion, const struct error *failure)
{
	ck_assert_msg(!failure, "%s", failure->message);
	deletion->name = NULL;
}

static void unpublish(struct session *session, const char *name)
{
	struct deletion deletion = { session, name, .done = check_deleted };

	deletion_start(&deletion);
	ck_assert_ptr_null(deletion.name);
}

TEST(each_change_to_a_name_reaches_the_journal_as_a_value)
{
	publish(&alice, "a", collect(1, 0600), false);
	publish(&alice, "a", collect(2, 0600), false);
	publish(&alice, "brief", collect(0, 0600), true);
	unpublish(&alice, "a");
	session_close(&alice);
	ck_assert_str_eq(changes.chars, "a=1 a=2 brief=1 a=0 brief=0 ");
}

TEST(a_publish_that_is_refused_changes_nothing)
{
	publish(&alice, "a", collect(1, 0600), false);
	ck_assert_uint_eq(publish(&bob, "a", collect(2, 0600), false), 0);
	ck_assert_contains(error.message, "belongs to uid 1001");
	journal_fails = true;
	ck_assert_uint_eq(publish(&alice, "a", collect(3, 0600), true), 0);
	ck_assert_uint_eq(publish(&alice, "b", collect(3, 0600), true), 0);
	ck_assert_str_eq(error.message, "the journal is full");

	ck_assert(table_count(&store.names.table) == 1 && table_count(&alice.ephemerals) == 0);
	ck_assert(names_version(&store.names, "a") == 1 && census.n_storages == 1);
}

TEST(opening_takes_access_to_the_memory)
{
	struct grant grant;

	publish(&alice, "private", collect(1, 0600), false);
	publish(&alice, "open", collect(1, 0644), false);
	ck_assert_int_lt(store_open(&store, "private", &bob.peer, false, 0, &grant, &error), 0);
	ck_assert_int_lt(store_open(&store, "open", &bob.peer, true, 0, &grant, &error), 0);
	ck_assert_contains(error.message, "may not write");
	ck_assert(!open_name(&bob, "open")->grant.writable);
}

TEST(metadata_with_no_tensors_is_its_own_users)
{
	struct bundle *bundle;
	struct grant grant;

	ck_assert_done(bundle_new(&store.bundles, alice.account, &bundle, &error), error);
	ck_assert_done(bundle_add_metadata(bundle, "key\0secret", 11, &error), error);
	ck_assert_done(bundle_seal_now(bundle, &error), error);
	publish(&alice, "m", bundle, false);
	ck_assert_int_lt(store_open(&store, "m", &bob.peer, false, 0, &grant, &error), 0);
	ck_assert_contains(error.message, "no tensor whose mode admits others");
	open_name(&alice, "m");
}

TEST(a_large_bundle_goes_over_many_turns_and_leaves_the_entry_that_was_taken)
{
	struct handle *handle;
	int n_turns = 0;

	publish(&alice, "m", collect(N_MANY, 0600), false);
	handle = open_name(&alice, "m");
	ck_assert_done(handles_take_entries(&alice.handles, handle, 7, 1, HANDLE_FIRST_CHOSEN,
	                                    taken, &error),
	               error);
	ck_assert_int_lt(handles_take_entries(&alice.handles, handle, N_MANY, 1,
	                                      HANDLE_FIRST_CHOSEN + 1, taken, &error),
	                 0);
	ck_assert_int_lt(handles_take_entries(&alice.handles, handle, 8, 1, HANDLE_FIRST_CHOSEN,
	                                      taken, &error),
	                 0);
	unpublish(&alice, "m");
	handles_delete(&alice.handles, handle->id);

	for (; chores_are_pending(&store.chores); n_turns++)
		event_base_loop(base, EVLOOP_ONCE);
	ck_assert_int_ge(n_turns, 3);
	ck_assert_uint_eq(census.n_storages, 1);
}

static int n_done;

static void count_done(struct waiter *waiter UNUSED, const struct error *failure)
{
	n_done += !failure;
}

TEST(a_clone_is_whole_even_if_its_parent_closes_meanwhile)
{
	struct waiter waiter = { .done = count_done };
	struct handle *handle;

	publish(&alice, "m", collect(N_MANY, 0600), true);
	handle = open_name(&alice, "m");
	ck_assert_done(handles_take_entries(&alice.handles, handle, 0, N_MANY, HANDLE_FIRST_CHOSEN,
	                                    taken, &error),
	               error);
	ck_assert_done(session_clone(&bob, &alice, &waiter, &error), error);
	ck_assert_int_eq(n_done, 0);
	session_close(&alice);
	store_settle(&store);
	ck_assert_int_eq(n_done, 1);
	ck_assert_uint_eq(table_count(&alice.handles.table), 0);
	ck_assert_uint_eq(table_count(&bob.handles.table), N_MANY + 1);
}

static bool note_holdings(struct survey *survey UNUSED, const struct session *session,
                          const struct holdings *holdings)
{
	text_append(&changes, "%u:%d/%d ", session->peer.uid, (int)holdings->n_exclusive_bytes,
	            (int)holdings->n_bytes);
	return true;
}

static void on_surveyed(struct survey *survey UNUSED, uint64_t next_id UNUSED)
{
	n_done++;
}

TEST(surveys_that_overlap_each_count_exactly)
{
	static struct survey surveys[2];

	publish(&alice, "m", collect(N_MANY, 0600), true);
	open_name(&alice, "m");
	changes = (struct text){ "" };
	for (size_t i = 0; i < ARRAY_SIZE(surveys); i++) {
		surveys[i] = (struct survey){ .visit = note_holdings, .done = on_surveyed };
		survey_start(&surveys[i], &store);
	}
	ck_assert_int_eq(n_done, 0);
	store_settle(&store);
	ck_assert_str_eq(changes.chars, "1001:80000/80000 1002:0/0 1001:80000/80000 1002:0/0 ");
}

static bool go_on(struct survey *survey UNUSED, const struct session *session UNUSED,
                  const struct holdings *holdings UNUSED)
{
	return true;
}

TEST(more_surveys_than_a_turn_has_credit_all_end)
{
	static struct survey surveys[2500];

	publish(&alice, "m", collect(N_MANY, 0600), true);
	for (size_t i = 0; i < ARRAY_SIZE(surveys); i++) {
		surveys[i] = (struct survey){ .first_id = i > 1 ? UINT64_MAX : 0,
			                      .visit = go_on,
			                      .done = on_surveyed };
		survey_start(&surveys[i], &store);
	}
	store_settle(&store);
	ck_assert_int_eq(n_done, ARRAY_SIZE(surveys));
}

TEST(many_small_bundles_go_over_many_turns_too)
{
	struct bundle *bundles[50];

	for (size_t i = 0; i < ARRAY_SIZE(bundles); i++)
		bundles[i] = collect(100, 0600);
	for (size_t i = 0; i < ARRAY_SIZE(bundles); i++)
		bundle_unref(bundles[i]);
	ck_assert_uint_ge(census.n_storages, 3000);
}

static void note_answer(struct wait *wait, uint64_t version, const struct error *failure)
{
	text_append(&changes, "#%d:%s%d ", (int)wait->id, failure ? "off" : "", (int)version);
}

static struct wait *wait_new(uint64_t id)
{
	struct wait *wait = malloc(sizeof(*wait));

	*wait = (struct wait){ .id = id, .answer = note_answer };
	return wait;
}

TEST(a_watch_is_answered_after_the_journal_and_a_lock_passes_on_after_ephemeral_names_go)
{
	ck_assert_done(waits_watch(&bob.waits, &store.queues, "m", 0, wait_new(1), &error), error);
	ck_assert_done(waits_lock(&alice.waits, &store.queues, "m", false, wait_new(2), &error),
	               error);
	ck_assert_int_lt(waits_lock(&bob.waits, &store.queues, "m", false, wait_new(3), &error), 0);
	ck_assert_done(waits_lock(&bob.waits, &store.queues, "m", true, wait_new(4), &error),
	               error);
	publish(&alice, "m", collect(1, 0600), true);
	session_close(&alice);
	ck_assert_str_eq(changes.chars, "#2:0 m=1 #1:1 m=0 #4:0 ");
}
