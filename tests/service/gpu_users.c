/*
 * GPU memory between users, through a daemon that is a user of its own. Each user is a process that
 * gives up root before it starts the driver, so the driver's own checks apply.
 */
#include <dlfcn.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

enum {
	OWNER = 1001,
	READER = 1002,
};

static const float counting[] = { 0, 1, 2, 3 };
static const float reversed[] = { 3, 2, 1, 0 };

/* The build's folder may be closed to other users, and the daemon loads the driver as one. */
static void copy_standin_for_daemon(void)
{
	void *symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "standin_count");
	char *path;
	Dl_info library;

	if (!symbol)
		return;
	ck_assert(dladdr(symbol, &library));
	shell_ok("install '%s' %s/libcuda.so.1", library.dli_fname, rig.folder);
	ck_assert_int_gt(asprintf(&path, "%s:%s", rig.folder, getenv("LD_LIBRARY_PATH")), 0);
	setenv("LD_LIBRARY_PATH", path, 1);
	free(path);
}

/* A container may have no other user, and a machine may keep its GPUs for one group. */
static void need_gpu_for_other_users(void)
{
	int (*start_driver)(unsigned) = rig_cuda_symbol("cuInit");
	pid_t child = fork();
	int status;

	if (child == 0) {
		if (setgroups(0, NULL) < 0 || setgid(READER) < 0 || setuid(READER) < 0)
			_exit(1);
		prctl(PR_SET_DUMPABLE, 1);
		_exit(start_driver(0) == 0 ? 0 : 2);
	}
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert(WIFEXITED(status));
	if (WEXITSTATUS(status) == 1)
		runner_skip("root cannot become other users here");
	if (WEXITSTATUS(status) == 2)
		runner_skip("the NVIDIA driver does not start for users other than root");
}

static void admit_all_users(void)
{
	rig_need_root();
	need_gpu_for_other_users();
	copy_standin_for_daemon();
	rig_admit_all_users();
}

/* A change of user clears both settings. A process that a user starts is dumpable. */
static tcopy_client *become(uid_t uid)
{
	tcopy_client *client = rig_become(uid, NULL);

	prctl(PR_SET_DUMPABLE, 1);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return client;
}

static void write_mapped(tcopy_client *client, tcopy_tensor tensor, const float *values)
{
	tcopy_mapping *mapping;

	ck_assert_ok(tcopy_map(client, tensor, &mapping));
	rig_poke(tcopy_mapping_data(mapping), values, sizeof(counting));
	tcopy_unmap(mapping);
}

static void check_refused(tcopy_client *client, const char *name, bool writable)
{
	tcopy_open_options options = { .size = sizeof(options), .writable = writable };
	tcopy_bundle *bundle;

	ck_assert_refused(tcopy_open(client, name, &options, &bundle),
	                  TCOPY_ERROR_PERMISSION_DENIED, "owner 1001, group 1001 and mode");
}

static void publish_with_mode(tcopy_client *client, const char *name, unsigned mode)
{
	tcopy_create_options options = { .size = sizeof(options),
		                         .device = rig.device,
		                         .mode = mode };
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_create(client, TCOPY_FLOAT32, SHAPE(4), &options, &tensor));
	ck_assert_int_eq(rig_describe(client, tensor).sharing,
	                 rig_shares_by_ipc() ? TCOPY_SHARING_IPC : TCOPY_SHARING_VMM);
	write_mapped(client, tensor, counting);
	rig_publish(client, name, tensor);
}

static void publish_each_mode(tcopy_client *client)
{
	client = become(OWNER);
	publish_with_mode(client, "private", 0600);
	publish_with_mode(client, "readable", 0644);
	publish_with_mode(client, "writable", 0666);
	tcopy_disconnect(client);
}

static void use_each_mode(tcopy_client *client)
{
	client = become(READER);
	check_refused(client, "private", false);
	check_refused(client, "readable", true);
	rig_check_mapped(client, rig_open(client, "readable", false), counting, sizeof(counting));
	write_mapped(client, rig_open(client, "writable", true), reversed);
	tcopy_disconnect(client);
}

GPU_TEST(another_user_maps_what_the_mode_admits_and_nothing_else)
{
	admit_all_users();
	rig_join(rig_spawn(publish_each_mode));
	rig_join(rig_spawn(use_each_mode));
	ck_assert_floats(rig_open(rig.client, "writable", false), 3, 2, 1, 0);
}

static void lend(tcopy_client *client)
{
	tcopy_adopt_options options = { .size = sizeof(options), .mode = 0666 };
	float found[ARRAY_SIZE(counting)];
	tcopy_fence *returned;
	tcopy_tensor tensor;
	tcopy_array array;
	void *memory;

	client = become(OWNER);
	memory = rig_gpu_memory_new(counting, sizeof(counting));
	array = rig_array(memory, TCOPY_FLOAT32, 1, &(int64_t){ 4 });
	array.device = rig.device;
	ck_assert_ok(tcopy_adopt(client, &array, &options, &tensor, &returned));
	rig_publish(client, "lent", tensor);
	ck_assert_ok(tcopy_delete_all(client));
	rig_resume();

	rig_finish(returned);
	rig_peek(memory, found, sizeof(found));
	ck_assert_bytes(found, reversed, sizeof(found));
	rig_gpu_memory_free(memory);
	tcopy_disconnect(client);
}

/* The copy to the host is between two tensors, so it is the daemon that reads the memory. */
static void borrow(tcopy_client *client)
{
	float found[ARRAY_SIZE(counting)];
	tcopy_tensor tensor, on_host;

	client = become(READER);
	tensor = rig_open(client, "lent", true);
	on_host = rig_create_on(client, "cpu", TCOPY_FLOAT32, SHAPE(4), NULL);
	ck_assert_ok(tcopy_copy(client, on_host, tensor, NULL));
	rig_read(client, on_host, found);
	ck_assert_bytes(found, counting, sizeof(found));

	rig_check_mapped(client, tensor, counting, sizeof(counting));
	write_mapped(client, tensor, reversed);
	tcopy_disconnect(client);
}

GPU_TEST(one_users_adopted_memory_reaches_the_daemon_and_another_user)
{
	pid_t lender;

	admit_all_users();
	lender = rig_spawn(lend);
	rig_await_checkpoint();
	rig_join(rig_spawn(borrow));
	ck_assert_ok(tcopy_unpublish(rig.client, "lent"));
	rig_join(lender);
}
