/* Several users of one daemon, which is not root. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/service/raw.h"
#include "tests/service/rig.h"

enum {
	OWNER = 1001,
	MEMBER = 1002,
	STRANGER = 1003
};

/*
 * The letters are for the owner, a member of its group, a stranger and root: write, read or
 * none.
 */
static const struct {
	const char *name;
	unsigned mode;
	const char *access;
} modes[] = {
	{ "0600", 0600, "w--w" }, { "0640", 0640, "wr-w" }, { "0660", 0660, "ww-w" },
	{ "0644", 0644, "wrrw" }, { "0666", 0666, "wwww" }, { "0604", 0604, "w-rw" },
	{ "0444", 0444, "rrrw" }, { "0622", 0622, "w--w" },
};

static tcopy_tensor create_with_mode(tcopy_client *client, unsigned mode)
{
	tcopy_create_options options = { .size = sizeof(options), .mode = mode };
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_create(client, TCOPY_UINT8, SHAPE(4), &options, &tensor));
	rig_write(client, tensor, "mine");
	return tensor;
}

static void publish_each_mode(void)
{
	tcopy_client *owner = rig_connect_as(OWNER, NULL);

	for (size_t i = 0; i < ARRAY_SIZE(modes); i++)
		rig_publish(owner, modes[i].name, create_with_mode(owner, modes[i].mode));
	tcopy_disconnect(owner);
}

static void check_access(tcopy_client *client, size_t row, bool writable, bool is_allowed)
{
	tcopy_open_options options = { .size = sizeof(options), .writable = writable };
	tcopy_tensor_info info;
	tcopy_bundle *bundle;
	tcopy_tensor tensor;

	if (!is_allowed) {
		ck_assert_refused(tcopy_open(client, modes[row].name, &options, &bundle),
		                  TCOPY_ERROR_PERMISSION_DENIED, "owner 1001, group 1001 and mode");
		return;
	}
	tensor = rig_open(client, modes[row].name, writable);
	info = rig_describe(client, tensor);
	ck_assert(info.owner == OWNER && info.group == OWNER && info.writable == writable);
	ck_assert_uint_eq(info.mode, modes[row].mode);
	rig_check_mapped(client, tensor, "mine", 4);
}

static void check_each_mode(void)
{
	tcopy_client *users[] = { rig_connect_as(OWNER, NULL),
		                  rig_connect_as(MEMBER, &(gid_t){ OWNER }),
		                  rig_connect_as(STRANGER, &(gid_t){ MEMBER }), rig_connect() };

	for (size_t user = 0; user < ARRAY_SIZE(users); user++) {
		for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
			check_access(users[user], i, false, modes[i].access[user] != '-');
			check_access(users[user], i, true, modes[i].access[user] == 'w');
		}
		tcopy_disconnect(users[user]);
	}
}

ROOT_TEST(a_mode_is_read_as_a_files_is)
{
	rig_admit_all_users();
	publish_each_mode();
	check_each_mode();
}

ROOT_TEST(a_bundle_opens_only_if_all_its_memory_does)
{
	tcopy_client *owner, *stranger;
	tcopy_entry entries[2];
	tcopy_bundle *bundle;

	rig_admit_all_users();
	owner = rig_connect_as(OWNER, NULL);
	stranger = rig_connect_as(STRANGER, NULL);
	entries[0] = (tcopy_entry){ "open", create_with_mode(owner, 0644) };
	entries[1] = (tcopy_entry){ "private", create_with_mode(owner, 0600) };
	ck_assert_ok(tcopy_publish(owner, "a", entries, 2, NULL, NULL));
	ck_assert_refused(tcopy_open(stranger, "a", NULL, &bundle), TCOPY_ERROR_PERMISSION_DENIED,
	                  "mode 0600");
	ck_assert_ok(tcopy_publish(owner, "a", entries, 1, NULL, NULL));
	rig_check_mapped(stranger, rig_open(stranger, "a", false), "mine", 4);
	tcopy_disconnect(owner);
	tcopy_disconnect(stranger);
}

static void try_to_write_what_is_read_only(tcopy_client *client)
{
	char path[32];
	char *memory;
	int fd;

	client = rig_become(STRANGER, NULL);
	raw_connect(true);
	raw_ask_for_memory("0644", 1);
	ck_assert_int_eq(raw_receive()->kind_case, TCOPY__REPLY__KIND_EXPORTED);
	fd = raw.received_fd;
	memory = mmap(NULL, 4, PROT_READ, MAP_SHARED, fd, 0);
	ck_assert(memory != MAP_FAILED);
	ck_assert_bytes(memory, "mine", 4);

	ck_assert(mprotect(memory, 4, PROT_READ | PROT_WRITE) < 0 && errno == EACCES);
	ck_assert(mmap(NULL, 4, PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED && errno == EACCES);
	ck_assert(madvise(memory, 4, MADV_REMOVE) < 0);
	ck_assert(pwrite(fd, "ours", 4, 0) < 0 && ftruncate(fd, 0) < 0);
	ck_assert(fchmod(fd, 0666) < 0 && errno == EPERM);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	ck_assert(access(path, F_OK) == 0 && open(path, O_RDWR) < 0 && errno == EACCES);
	raw_close();
	tcopy_disconnect(client);
}

ROOT_TEST(the_kernel_keeps_another_user_from_writing_also_after_a_restart)
{
	rig_admit_all_users();
	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	publish_each_mode();
	rig_join(rig_spawn(try_to_write_what_is_read_only));
	rig_crash();
	rig_join(rig_spawn(try_to_write_what_is_read_only));
	rig_check_mapped(rig.client, rig_open(rig.client, "0644", false), "mine", 4);
}

static void publish_in_place(tcopy_client *client, const char *name, tcopy_tensor tensor)
{
	tcopy_publish_options options = { .size = sizeof(options), .never_copy = true };

	ck_assert_ok(tcopy_publish(client, name, &(tcopy_entry){ "w", tensor }, 1, &options, NULL));
}

ROOT_TEST(publishing_anothers_read_only_tensor_makes_it_no_more_open)
{
	tcopy_open_options writable = { .size = sizeof(writable), .writable = true };
	tcopy_client *member, *stranger;
	tcopy_bundle *bundle;

	rig_admit_all_users();
	publish_each_mode();
	member = rig_connect_as(MEMBER, &(gid_t){ OWNER });
	stranger = rig_connect_as(STRANGER, NULL);
	publish_in_place(member, "again", rig_open(member, "0640", false));
	ck_assert_refused(tcopy_open(member, "again", &writable, &bundle),
	                  TCOPY_ERROR_PERMISSION_DENIED, "published read-only");
	ck_assert_refused(tcopy_open(stranger, "again", NULL, &bundle),
	                  TCOPY_ERROR_PERMISSION_DENIED, "may not read");
	tcopy_disconnect(member);
	tcopy_disconnect(stranger);
}

/* Being allowed to write its memory is not enough, and root's publish does not take the name. */
static void check_who_may_change(const char *name)
{
	tcopy_client *owner = rig_connect_as(OWNER, NULL);
	tcopy_client *member = rig_connect_as(MEMBER, &(gid_t){ OWNER });

	ck_assert_refused(tcopy_publish(member, name, NULL, 0, NULL, NULL),
	                  TCOPY_ERROR_PERMISSION_DENIED, "belongs to uid 1001, not to uid 1002");
	ck_assert_refused(tcopy_unpublish(member, name), TCOPY_ERROR_PERMISSION_DENIED,
	                  "belongs to uid 1001, not to uid 1002");
	ck_assert_ok(tcopy_publish(rig.client, name, NULL, 0, NULL, NULL));
	ck_assert_ok(tcopy_publish(owner, name, NULL, 0, NULL, NULL));
	ck_assert_ok(tcopy_unpublish(owner, name));

	ck_assert_ok(tcopy_publish(member, name, NULL, 0, NULL, NULL));
	ck_assert_refused(tcopy_unpublish(owner, name), TCOPY_ERROR_PERMISSION_DENIED,
	                  "belongs to uid 1002");
	ck_assert_ok(tcopy_unpublish(rig.client, name));
	tcopy_disconnect(owner);
	tcopy_disconnect(member);
}

ROOT_TEST(a_name_is_its_first_publishers_until_it_is_deleted)
{
	rig_admit_all_users();
	publish_each_mode();
	check_who_may_change("0666");
}

ROOT_TEST(owners_and_modes_are_the_same_after_a_restart)
{
	rig_admit_all_users();
	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	publish_each_mode();
	publish_in_place(rig.client, "0666", rig_open(rig.client, "0666", true));
	rig_crash();
	check_each_mode();
	check_who_may_change("0666");
}

ROOT_TEST(a_token_is_revoked_by_its_maker_or_root_alone)
{
	char token[TCOPY_TOKEN_SIZE];
	tcopy_client *owner, *stranger;
	tcopy_tensor tensor;

	rig_admit_all_users();
	owner = rig_connect_as(OWNER, NULL);
	stranger = rig_connect_as(STRANGER, NULL);
	for (int by_root = 0; by_root < 2; by_root++) {
		ck_assert_ok(tcopy_share(owner, create_with_mode(owner, 0666), NULL, token));
		ck_assert_refused(tcopy_revoke(stranger, token), TCOPY_ERROR_PERMISSION_DENIED,
		                  "made by uid 1001, not by uid 1003");
		ck_assert_ok(tcopy_attach(stranger, token, &tensor));
		ck_assert_ok(tcopy_revoke(by_root ? rig.client : owner, token));
		ck_assert_refused(tcopy_attach(stranger, token, &tensor), TCOPY_ERROR_NOT_FOUND,
		                  "token");
	}
	tcopy_disconnect(owner);
	tcopy_disconnect(stranger);
}

/* Returns whether uninitialised memory held anything. It leaves it full of ones, and freed. */
static bool finds_old_data(tcopy_client *client, int64_t n_bytes, unsigned mode)
{
	tcopy_create_options options = { .size = sizeof(options),
		                         .mode = mode,
		                         .uninitialised = true };
	tcopy_mapping *mapping;
	tcopy_tensor tensor;
	bool found;

	ck_assert_ok(tcopy_create(client, TCOPY_UINT8, 1, &n_bytes, &options, &tensor));
	ck_assert_ok(tcopy_map(client, tensor, &mapping));
	found = memchr(tcopy_mapping_data(mapping), 0xff, n_bytes);
	memset(tcopy_mapping_data(mapping), 0xff, n_bytes);
	tcopy_unmap(mapping);
	ck_assert_ok(tcopy_delete_all(client));
	return found;
}

ROOT_TEST(freed_memory_never_reaches_another_user_or_a_wider_mode)
{
	static const int64_t sizes[] = { 4096, 12 * MIB };
	tcopy_client *owner, *stranger;

	rig_admit_all_users();
	owner = rig_connect_as(OWNER, NULL);
	stranger = rig_connect_as(STRANGER, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		ck_assert(!finds_old_data(owner, sizes[i], 0600));
		ck_assert_soon(finds_old_data(owner, sizes[i], 0600));
		ck_assert(!finds_old_data(stranger, sizes[i], 0600));
		ck_assert(!finds_old_data(owner, sizes[i], 0644));
	}
	tcopy_disconnect(owner);
	tcopy_disconnect(stranger);
}

static void check_owner(tcopy_client *client, bool expects_own)
{
	tcopy_bundle *bundle;
	uint32_t uid;
	bool is_own;

	ck_assert_ok(tcopy_open(client, "a", NULL, &bundle));
	ck_assert(tcopy_bundle_owner(bundle, &uid, &is_own));
	ck_assert(uid == OWNER && is_own == expects_own);
	tcopy_bundle_close(bundle);
}

ROOT_TEST(a_bundle_tells_who_owns_its_name_whoever_published_it_last)
{
	tcopy_client *owner;
	tcopy_bundle *nameless;

	rig_admit_all_users();
	owner = rig_connect_as(OWNER, NULL);
	rig_publish(owner, "a", create_with_mode(owner, 0644));
	rig_publish(rig.client, "a", create_with_mode(rig.client, 0644));
	check_owner(owner, true);
	check_owner(rig.client, false);
	tcopy_disconnect(owner);

	ck_assert_ok(tcopy_bundle_create(rig.client, NULL, 0, NULL, &nameless));
	ck_assert(!tcopy_bundle_owner(nameless, NULL, NULL));
	tcopy_bundle_close(nameless);
}
