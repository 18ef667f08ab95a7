/* Tiers, between users. */
#include <stdio.h>

#include "tests/service/tiers/support.h"

#define ALICE 1001
#define BOB 1002

/* The daemon's working folder is then the rig's. */
static void restart(const char *limit, const char *user_limit)
{
	rig_restart(ARGUMENTS(STATE, "--memory-limit", limit, "--user-limit", user_limit));
}

static void publish_cache(tcopy_client *client, const char *name)
{
	ck_assert_ok(model_try(client, (struct model){ name, .evict = TCOPY_EVICT_CACHE }));
	ck_assert_ok(try_open(client, name));
	ck_assert_int_eq(try_open(client, "absent"), TCOPY_ERROR_NOT_FOUND);
}

ROOT_TEST(a_quota_is_met_with_the_users_own_names_and_the_limit_with_anyones)
{
	tcopy_client *alice, *bob;

	rig_admit_all_users();
	restart("cpu=80M", "cpu=52M");
	alice = rig_connect_as(ALICE, NULL);
	bob = rig_connect_as(BOB, NULL);
	publish_cache(bob, "bob's");
	publish_cache(alice, "first");
	ck_assert_ok(model_try(alice, (struct model){ .name = "second" }));
	ck_assert_ok(model_try(alice, (struct model){ .name = "third" }));
	ck_assert_str_eq(tier_of("first"), "gone");
	ck_assert_refused(model_try(alice, (struct model){ .name = "fourth" }),
	                  TCOPY_ERROR_OUT_OF_MEMORY, "your 52.0 MiB limit");
	ck_assert_str_eq(tier_of("bob's"), "cpu");

	model_publish("root's");
	ck_assert_str_eq(tier_of("bob's"), "gone");
	tcopy_disconnect(alice);
	tcopy_disconnect(bob);
}

ROOT_TEST(owners_modes_and_the_disks_quota_hold_through_a_reboot)
{
	tcopy_open_options writable = { .size = sizeof(writable), .writable = true };
	tcopy_client *alice, *bob;
	tcopy_bundle *bundle;

	rig_admit_all_users();
	restart("cpu=128M", "disk=50M");
	alice = rig_connect_as(ALICE, NULL);
	ck_assert_ok(model_try(alice, (struct model){ "private", 1, .persistent = true }));
	ck_assert_ok(
		model_try(alice, (struct model){ "public", 2, .persistent = true, .mode = 0644 }));
	tcopy_disconnect(alice);
	restart("cpu=128M", "disk=50M");

	alice = rig_connect_as(ALICE, NULL);
	bob = rig_connect_as(BOB, NULL);
	ck_assert_int_eq(name_number("private", "owner"), ALICE);
	ck_assert_refused(try_open(bob, "private"), TCOPY_ERROR_PERMISSION_DENIED, "mode 0600");
	ck_assert_int_eq(tcopy_prefetch(bob, "private"), TCOPY_ERROR_PERMISSION_DENIED);
	ck_assert_int_eq(tcopy_open(bob, "public", &writable, &bundle),
	                 TCOPY_ERROR_PERMISSION_DENIED);
	ck_assert_int_eq(tcopy_unpublish(bob, "public"), TCOPY_ERROR_PERMISSION_DENIED);
	ck_assert_int_eq(metric("tcopy_disk_read_bytes_total"), 0);

	model_check(bob, "public", 2);
	ck_assert_int_eq(metric("tcopy_user_reserved_bytes{device=\"cpu\",uid=\"1001\"}") / MIB,
	                 23);
	ck_assert_refused(tcopy_evict(bob, "public", NULL), TCOPY_ERROR_PERMISSION_DENIED,
	                  "belongs to");
	ck_assert_refused(model_try(alice, (struct model){ "more", .persistent = true }),
	                  TCOPY_ERROR_OUT_OF_MEMORY, "--user-limit disk=");
	ck_assert_ok(model_try(bob, (struct model){ "more", .persistent = true }));
	tcopy_disconnect(alice);
	tcopy_disconnect(bob);
}

/* Bringing it back would take memory in the other user's name. */
ROOT_TEST(another_users_memory_is_not_evicted)
{
	tcopy_publish_options options = { .size = sizeof(options),
		                          .never_copy = true,
		                          .evict = TCOPY_EVICT_SPILL };
	tcopy_client *alice, *bob;
	tcopy_entry entry = { "w0", { 0 } };
	tcopy_bundle *bundle;

	rig_admit_all_users();
	alice = rig_connect_as(ALICE, NULL);
	bob = rig_connect_as(BOB, NULL);
	ck_assert_ok(model_try(alice, (struct model){ "a", .mode = 0644 }));
	bundle = open_name(bob, "a", false);
	ck_assert_ok(tcopy_bundle_find(bundle, "w0", &entry.tensor));
	ck_assert_refused(tcopy_publish(bob, "b", &entry, 1, &options, NULL),
	                  TCOPY_ERROR_PERMISSION_DENIED, "publish a copy");
	tcopy_bundle_close(bundle);
	tcopy_disconnect(alice);
	tcopy_disconnect(bob);
}
