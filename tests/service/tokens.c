/* Tokens, and the unnamed bundles that travel by them. */
#include <ctype.h>
#include <stdio.h>

#include "tests/service/rig.h"

static char token[TCOPY_TOKEN_SIZE];

static void share(tcopy_tensor tensor, int64_t ttl_ms, bool read_only)
{
	tcopy_share_options options = { .size = sizeof(options),
		                        .ttl_ms = ttl_ms,
		                        .read_only = read_only };

	ck_assert_ok(tcopy_share(rig.client, tensor, &options, token));
}

/* Leaves the token as all that holds 0, 1, 2. */
static void share_and_delete(int64_t ttl_ms)
{
	tcopy_tensor tensor = rig_count_on(rig.device, 3);

	share(tensor, ttl_ms, false);
	ck_assert_ok(tcopy_delete(rig.client, tensor));
}

static tcopy_tensor attach(tcopy_client *client)
{
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_attach(client, token, &tensor));
	return tensor;
}

static void check_token_is_gone(void)
{
	tcopy_tensor tensor;

	ck_assert_refused(tcopy_attach(rig.client, token, &tensor), TCOPY_ERROR_NOT_FOUND,
	                  "unknown token");
}

TEST(a_token_that_nobody_takes_holds_its_tensor_until_it_is_revoked)
{
	share_and_delete(TCOPY_FOREVER);
	ck_assert_int_eq(rig_bytes_used(), 12);
	ck_assert_ok(tcopy_revoke(rig.client, token));
	ck_assert_int_eq(rig_bytes_used(), 0);
	check_token_is_gone();
	ck_assert_refused(tcopy_revoke(rig.client, token), TCOPY_ERROR_NOT_FOUND, "revoked");
}

TEST_LOOP(a_token_works_until_the_last_taker_lets_go, 2)
{
	size_t n_takers = _i ? 3 : 1;
	tcopy_client *takers[3];
	tcopy_tensor again;

	share_and_delete(0);
	for (size_t i = 0; i < n_takers; i++) {
		takers[i] = rig_connect();
		rig_check_mapped(takers[i], attach(takers[i]), (float[]){ 0, 1, 2 }, 12);
	}
	again = attach(takers[0]);
	ck_assert_ok(tcopy_delete(takers[0], again));

	for (size_t i = 0; i < n_takers; i++) {
		ck_assert_ok(tcopy_delete(rig.client, attach(rig.client)));
		ck_assert_int_eq(rig_bytes_used(), 12);
		ck_assert_ok(tcopy_delete_all(takers[i]));
		tcopy_disconnect(takers[i]);
	}
	ck_assert_int_eq(rig_bytes_used(), 0);
	check_token_is_gone();
}

static void send_token(tcopy_client *client UNUSED)
{
	FILE *file = fopen("token", "we");

	share_and_delete(0);
	ck_assert(file && fprintf(file, "%s\r\n", token) > 0 && fclose(file) == 0);
	rig_checkpoint();
}

TEST(a_token_outlives_its_maker)
{
	pid_t maker = rig_spawn(send_token);
	FILE *file;

	rig_await_checkpoint();
	rig_kill(maker);
	ck_assert_soon(rig_status("clients") == 1);
	file = fopen("token", "re");
	ck_assert(file && fgets(token, sizeof(token), file) && fclose(file) == 0);
	ck_assert_floats(attach(rig.client), 0, 1, 2);
}

HOST_TEST(an_expired_token_frees_its_tensor_and_takes_nothing_back)
{
	tcopy_tensor kept = rig_count_on("cpu", 2);
	tcopy_tensor tensor;

	share_and_delete(1);
	ck_assert_soon(rig_bytes_used() == 8);
	check_token_is_gone();

	share(kept, 200, false);
	ck_assert_soon(tcopy_attach(rig.client, token, &tensor) == TCOPY_ERROR_NOT_FOUND);
	ck_assert_floats(kept, 0, 1);
	ck_assert_refused(tcopy_share(rig.client, kept,
	                              &(tcopy_share_options){ .size = sizeof(tcopy_share_options),
	                                                      .ttl_ms = -5 },
	                              token),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "-5 ms");
}

TEST(a_token_grants_no_more_than_its_makers_handle)
{
	tcopy_tensor tensor = rig_count_on(rig.device, 3);
	tcopy_tensor taken;

	share(tensor, INT64_MAX, false);
	rig_write(rig.client, attach(rig.client), (float[]){ 4, 5, 6 });
	ck_assert_floats(tensor, 4, 5, 6);

	share(tensor, 0, true);
	taken = attach(rig.client);
	ck_assert_ok(tcopy_revoke(rig.client, token));
	ck_assert_refused(tcopy_copy(rig.client, taken, tensor, NULL),
	                  TCOPY_ERROR_PERMISSION_DENIED, "read-only");
	share(taken, 0, false);
	ck_assert(!rig_describe(rig.client, attach(rig.client)).writable);
}

HOST_TEST(a_token_is_read_in_any_case_and_other_text_is_refused)
{
	tcopy_bundle *bundle;
	tcopy_tensor tensor;
	char typed[128];

	share_and_delete(0);
	ck_assert_refused(tcopy_bundle_attach(rig.client, token, &bundle),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "the token is a tensor's, not a bundle's");
	for (size_t length = 0; length < strlen(token); length += 19) {
		snprintf(typed, sizeof(typed), "%.*s", (int)length, token);
		ck_assert_refused(tcopy_attach(rig.client, typed, &tensor),
		                  TCOPY_ERROR_INVALID_ARGUMENT, "no token");
		ck_assert_ptr_null(strstr(tcopy_last_error(), token + 7));
	}

	snprintf(typed, sizeof(typed), " %s\n", token);
	for (char *c = typed; *c; c++)
		*c = (char)toupper(*c);
	ck_assert_ok(tcopy_attach(rig.client, typed, &tensor));
	ck_assert_floats(tensor, 0, 1, 2);
}

TEST(an_unnamed_bundle_travels_whole_with_its_ties_and_metadata)
{
	tcopy_bundle_options options = { sizeof(options), &(tcopy_metadatum){ "step", "7" }, 1 };
	tcopy_tensor tensor = rig_count_on(rig.device, 3);
	tcopy_entry entries[] = { { "z", tensor }, { "a", tensor } };
	tcopy_client *taker = rig_connect();
	const tcopy_entry *found;
	tcopy_bundle *bundle;
	bool current = false;
	size_t count;

	ck_assert_ok(tcopy_bundle_create(rig.client, entries, 2, &options, &bundle));
	ck_assert_ok(tcopy_delete(rig.client, tensor));
	ck_assert_refused(tcopy_bundle_find(bundle, "x", &tensor), TCOPY_ERROR_NOT_FOUND,
	                  "the bundle has no key 'x'");
	ck_assert_ok(tcopy_bundle_share(bundle, NULL, token));
	tcopy_bundle_close(bundle);
	ck_assert_int_eq(rig_bytes_used(), 12);

	ck_assert_ok(tcopy_bundle_attach(taker, token, &bundle));
	found = tcopy_bundle_entries(bundle, &count);
	ck_assert(count == 2 && strcmp(found[0].key, "z") == 0 && strcmp(found[1].key, "a") == 0);
	rig_write(taker, found[0].tensor, (float[]){ 4, 5, 6 });
	rig_check_mapped(taker, found[1].tensor, (float[]){ 4, 5, 6 }, 12);
	ck_assert_str_eq(tcopy_bundle_metadata(bundle, &count)->value, "7");
	ck_assert_ok(tcopy_bundle_is_current(bundle, &current));
	ck_assert(current && !tcopy_bundle_name(bundle) && tcopy_bundle_version(bundle) == 0);

	tcopy_bundle_close(bundle);
	tcopy_disconnect(taker);
	ck_assert_soon(rig_bytes_used() == 0);
	ck_assert_refused(tcopy_bundle_attach(rig.client, token, &bundle), TCOPY_ERROR_NOT_FOUND,
	                  "unknown token");
}

HOST_TEST(a_refused_bundle_leaves_nothing)
{
	tcopy_bundle_options options = { sizeof(options), &(tcopy_metadatum){ "k", "\xff" }, 1 };
	tcopy_entry entry = { "w", rig_count_on("cpu", 3) };
	tcopy_bundle *bundle;

	ck_assert_refused(tcopy_bundle_create(rig.client, &entry, 1, &options, &bundle),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "not UTF-8");
	ck_assert_ok(tcopy_delete(rig.client, entry.tensor));
	ck_assert_int_eq(rig_bytes_used(), 0);
}

HOST_TEST(a_shared_version_stays_that_version_and_read_only)
{
	tcopy_bundle *bundle;
	tcopy_tensor tensor;
	bool current = true;

	rig_publish(rig.client, "m", rig_count_on("cpu", 3));
	ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundle));
	ck_assert_ok(tcopy_bundle_share(bundle, NULL, token));
	tcopy_bundle_close(bundle);
	rig_publish(rig.client, "m", rig_count_on("cpu", 1));

	ck_assert_ok(tcopy_bundle_attach(rig.client, token, &bundle));
	ck_assert_str_eq(tcopy_bundle_name(bundle), "m");
	ck_assert_ok(tcopy_bundle_is_current(bundle, &current));
	ck_assert(!current && tcopy_bundle_version(bundle) == 1);
	ck_assert_ok(tcopy_bundle_find(bundle, NULL, &tensor));
	ck_assert(!rig_describe(rig.client, tensor).writable);
	ck_assert_floats(tensor, 0, 1, 2);
	tcopy_bundle_close(bundle);
}

static void attach_as_stranger(tcopy_client *client)
{
	tcopy_tensor tensor;

	client = rig_become(1002, NULL);
	ck_assert_refused(tcopy_revoke(client, token), TCOPY_ERROR_PERMISSION_DENIED,
	                  "made by uid 0");
	if (rig_status("storages") == 1)
		ck_assert_refused(tcopy_attach(client, token, &tensor),
		                  TCOPY_ERROR_PERMISSION_DENIED, "mode 0600");
	else
		ck_assert(!rig_describe(client, attach(client)).writable);
}

ROOT_TEST(a_token_grants_no_more_than_the_mode_allows_its_taker)
{
	tcopy_create_options options = { .size = sizeof(options), .mode = 0644 };
	tcopy_tensor tensor;

	rig_admit_all_users();
	share_and_delete(0);
	rig_join(rig_spawn(attach_as_stranger));
	ck_assert_floats(attach(rig.client), 0, 1, 2);

	ck_assert_ok(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(1), &options, &tensor));
	share(tensor, 0, false);
	rig_join(rig_spawn(attach_as_stranger));
}

TEST(a_retained_tensor_outlasts_its_bundle_and_passes_to_another_client)
{
	tcopy_client *other = rig_connect();
	tcopy_tensor tensor, passed;
	tcopy_bundle *bundle;

	rig_publish(rig.client, "a", rig_count_on(rig.device, 3));
	ck_assert_ok(tcopy_open(other, "a", NULL, &bundle));
	ck_assert_ok(tcopy_bundle_find(bundle, NULL, &tensor));
	ck_assert_ok(tcopy_retain(other, tensor));
	tcopy_bundle_close(bundle);

	ck_assert_ok(tcopy_share(other, tensor, NULL, token));
	ck_assert_ok(tcopy_attach(rig.client, token, &passed));
	ck_assert_ok(tcopy_delete(other, tensor));
	ck_assert_refused(tcopy_retain(other, tensor), TCOPY_ERROR_NOT_FOUND, "deleted");
	ck_assert(!rig_describe(rig.client, passed).writable);
	ck_assert_floats(passed, 0, 1, 2);
	tcopy_disconnect(other);
}

static void send_close_and_live_on(tcopy_client *client)
{
	tcopy_share_options options = { .size = sizeof(options),
		                        .ttl_ms = 1,
		                        .ttl_from_exit = true };

	ck_assert_ok(
		tcopy_share(client, rig_create(client, TCOPY_UINT8, SHAPE(5)), &options, token));
	options.ttl_from_exit = false;
	options.ttl_ms = 50;
	ck_assert_ok(
		tcopy_share(client, rig_create(client, TCOPY_UINT8, SHAPE(100)), &options, token));
	tcopy_disconnect(client);
	rig_checkpoint();
}

TEST(a_token_can_last_as_long_as_its_senders_process)
{
	uint64_t n_revoked;
	pid_t sender;

	rig_need_pidfd();
	sender = rig_spawn(send_close_and_live_on);
	rig_await_checkpoint();
	ck_assert_soon(rig_bytes_used() == 5 && rig_status("clients") == 1);
	ck_assert_ok(tcopy_revoke_all(rig.client, 0, &n_revoked));
	ck_assert(n_revoked == 0 && rig_bytes_used() == 5);
	rig_kill(sender);
	ck_assert_soon(rig_bytes_used() == 0);
}

HOST_TEST(such_a_token_expires_once_it_has_been_attached)
{
	tcopy_share_options options = { .size = sizeof(options),
		                        .ttl_ms = 1,
		                        .ttl_from_exit = true };
	tcopy_tensor attached;

	ck_assert_ok(tcopy_share(rig.client, rig_count_on("cpu", 1), &options, token));
	ck_assert_ok(tcopy_attach(rig.client, token, &attached));
	ck_assert_soon(tcopy_attach(rig.client, token, &attached) == TCOPY_ERROR_NOT_FOUND);
}
