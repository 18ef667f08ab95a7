/* The rig's daemon. */
#include "tests/service/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/service/ctl/ctl_support.h"

/* The daemon's cache takes 4 s to drain, and sanitizers on a busy machine take their time. */
#define PATIENCE_MS 20000
#define DAEMON_UID 1999

struct rig rig;

static const char *configuration(void)
{
	const char *name = getenv("RIG");

	return name ? name : "host";
}

bool rig_has_gpu(void)
{
	return strcmp(configuration(), "host") != 0;
}

bool rig_has_mock(void)
{
	return strcmp(configuration(), "mock") == 0;
}

bool rig_has_cuda(void)
{
	return rig_has_gpu() && !rig_has_mock();
}

bool rig_shares_by_ipc(void)
{
	return strcmp(configuration(), "ipc") == 0;
}

bool rig_has_standin(void)
{
	return rig_has_cuda() && getenv("STANDIN_DIR");
}

void rig_check_refusal(tcopy_status status, tcopy_status expected, const char *part,
                       const char *file, int line)
{
	ck_assert_msg(status == expected && strstr(tcopy_last_error(), part),
	              "%s:%d: expected status %d with \"%s\", but got %d: %s", file, line, expected,
	              part, status, status ? tcopy_last_error() : "success");
}

void rig_pause(int64_t start_ms, const char *condition, const char *file, int line)
{
	if (now_ms() - start_ms > PATIENCE_MS)
		ck_abort_msg("%s:%d: still not true: %s", file, line, condition);
	usleep(2000);
}

tcopy_client *rig_connect(void)
{
	tcopy_client *client;

	ck_assert_ok(tcopy_connect(NULL, &client));
	return client;
}

static json_t *fetch_status(void)
{
	json_t *status;
	char *text;

	ck_assert_ok(tcopy_report_status(rig.client, &text));
	status = json_loads(text, 0, NULL);
	ck_assert_ptr_nonnull(status);
	free(text);
	return status;
}

static json_t *find_device_row(const json_t *status, const char *device_name)
{
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(status, "devices"), i, row)
		if (strcmp(json_string_value(json_object_get(row, "name")), device_name) == 0)
			return row;
	return NULL;
}

static json_t *device_row(const json_t *status, const char *device_name)
{
	json_t *row = find_device_row(status, device_name);

	ck_assert_msg(row, "the daemon has no %s", device_name);
	return row;
}

const char *rig_limit(const char *size)
{
	static char limit[64];

	snprintf(limit, sizeof(limit), "%s=%s", rig.device_name, size);
	return limit;
}

int64_t rig_device_status(const char *device_name, const char *field)
{
	json_t *status = fetch_status();
	json_t *value = json_object_get(device_name ? device_row(status, device_name) : status,
	                                field);
	int64_t number = json_integer_value(value);

	ck_assert_msg(json_is_integer(value), "the status has no number %s", field);
	json_decref(status);
	return number;
}

int64_t rig_status(const char *field)
{
	return rig_device_status(NULL, field);
}

const json_t *rig_client_row(pid_t pid)
{
	static json_t *rows;
	json_t *row;
	char *text;
	size_t i;

	ck_assert_ok(tcopy_report_clients(rig.client, &text));
	json_decref(rows);
	rows = json_loads(text, 0, NULL);
	free(text);
	json_array_foreach(rows, i, row)
		if (json_integer_value(json_object_get(row, "pid")) == pid)
			return row;
	return NULL;
}

int64_t rig_bytes_used(void)
{
	return rig_device_status(rig.device_name, "bytes_used");
}

int64_t rig_bytes_reserved(void)
{
	return rig_device_status(rig.device_name, "bytes_reserved");
}

static bool log_is_captured;
static bool admits_all_users;

static void exec_daemon(const char *const *extra)
{
	const char *arguments[32] = { rig.program, "--log-level", "warning",
		                      "--threads", "2",           "--no-supervise" };
	size_t count = 6;

	if (!rig.has_default_limit)
		arguments[count++] = "--memory-limit=cpu=6G";
	if (rig_has_mock())
		arguments[count++] = "--mock-sharing=vmm";
	if (rig_has_cuda()) {
		arguments[count++] = "--cuda-sharing";
		arguments[count++] = configuration();
	} else if (!rig.shows_cuda) {
		setenv("CUDA_VISIBLE_DEVICES", "", 1);
	}
	if (admits_all_users) {
		arguments[0] = "./tcopyd";
		arguments[count++] = "--socket-mode=0666";
	}
	while (extra && *extra)
		arguments[count++] = *extra++;

	if (log_is_captured)
		dup2(open("log", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666), STDERR_FILENO);
	if (admits_all_users && (chdir(rig.folder) < 0 || setgroups(0, NULL) < 0 ||
	                         setgid(DAEMON_UID) < 0 || setuid(DAEMON_UID) < 0))
		_exit(EXIT_FAILURE);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setenv("STANDIN_LEAKS", "fail", 1);
	execvp(arguments[0], (char *const *)arguments);
	perror("tcopyd");
	_exit(127);
}

static bool try_to_connect(void)
{
	if (waitpid(rig.daemon, NULL, WNOHANG) != 0)
		ck_abort_msg("the daemon did not start");
	return tcopy_connect(NULL, &rig.client) == TCOPY_OK;
}

static void start_daemon(const char *const *arguments)
{
	json_t *status;
	json_t *uuid;

	rig.daemon = fork();
	if (rig.daemon == 0)
		exec_daemon(arguments);
	ck_assert_int_gt(rig.daemon, 0);
	ck_assert_soon(try_to_connect());

	status = fetch_status();
	uuid = json_object_get(device_row(status, rig.device_name), "uuid");
	snprintf(rig.device, sizeof(rig.device), "%s",
	         rig.on_gpu ? json_string_value(uuid) : "cpu");
	uuid = json_object_get(find_device_row(status, rig_has_mock() ? "mock:1" : "cuda:1"),
	                       "uuid");
	snprintf(rig.second_gpu, sizeof(rig.second_gpu), "%s", uuid ? json_string_value(uuid) : "");
	json_decref(status);
}

static void stop_daemon(void)
{
	int status;

	tcopy_disconnect(rig.client);
	rig.client = NULL;
	if (rig.daemon == 0)
		return;

	/* Leaving before every goodbye is read would look like a leak of what they give back. */
	rig.client = rig_connect();
	ck_assert_soon(rig_status("clients") == 1);
	tcopy_disconnect(rig.client);
	rig.client = NULL;

	kill(rig.daemon, SIGTERM);
	ck_assert_int_eq(waitpid(rig.daemon, &status, 0), rig.daemon);
	ck_assert_msg(status == 0, "the daemon ended with wait status %#x", status);
	ck_assert_msg(access(rig.socket, F_OK) < 0, "the daemon left its socket behind");
	rig.daemon = 0;
}

void rig_restart(const char *const *arguments)
{
	stop_daemon();
	start_daemon(arguments);
}

/* The program is copied because the build's folder may be closed to other users. */
void rig_admit_all_users(void)
{
	shell_ok("install \"$(command -v tcopyd)\" %s", rig.folder);
	ck_assert(chown(rig.folder, DAEMON_UID, DAEMON_UID) == 0 && chmod(rig.folder, 0755) == 0);
	admits_all_users = true;
	rig_restart(NULL);
}

void rig_crash(void)
{
	pid_t pid = (pid_t)rig_status("pid");

	ck_assert_int_ne(pid, rig.daemon);
	kill(pid, SIGKILL);
	ck_assert_soon(kill(pid, 0) < 0);
}

void rig_capture_log(void)
{
	log_is_captured = true;
}

const char *rig_log(void)
{
	static char text[64 * KIB];
	FILE *file = fopen("log", "re");

	ck_assert_ptr_nonnull(file);
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	return text;
}

void rig_kill_daemon(void)
{
	rig_kill(rig.daemon);
	rig.daemon = 0;
}

void runner_set_up(void)
{
	char work[sizeof(rig.socket)];

	rig = (struct rig){ .folder = "/tmp/tcopy-test-XXXXXX", .on_gpu = rig_has_gpu() };
	rig.program = "tcopyd";
	rig.device_name = rig_has_mock() ? "mock:0" : rig.on_gpu ? "cuda:0" : "cpu";
	ck_assert_ptr_nonnull(mkdtemp(rig.folder));
	snprintf(work, sizeof(work), "%s/work", rig.folder);
	ck_assert(mkdir(work, 0700) == 0 && chdir(work) == 0);
	setenv("TMPDIR", work, 1);
	snprintf(rig.socket, sizeof(rig.socket), "%s/socket", rig.folder);
	setenv("TCOPY_SOCKET", rig.socket, 1);
	start_daemon(NULL);
}

static void unpublish_all(void)
{
	json_t *names;
	json_t *row;
	char *text;
	size_t i;

	ck_assert_ok(tcopy_report_names(rig.client, &text));
	names = json_loads(text, 0, NULL);
	json_array_foreach(names, i, row)
		ck_assert_ok(tcopy_unpublish(rig.client,
		                             json_string_value(json_object_get(row, "name"))));
	json_decref(names);
	free(text);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
                        struct FTW *walk UNUSED)
{
	return remove(path);
}

void runner_tear_down(void)
{
	unpublish_all();
	ck_assert_ok(tcopy_delete_all(rig.client));
	ck_assert_soon(rig_status("storages") == 0 && rig_status("tensors") == 0);
	ck_assert_soon(rig_bytes_used() == 0 && rig_device_status("cpu", "bytes_used") == 0);
	stop_daemon();
	ck_assert_int_eq(nftw(rig.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}
