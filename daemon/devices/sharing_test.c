/*
 * Both sides of the test are helpers, so that a driver that hangs or crashes on either costs the
 * daemon nothing. Starting the driver is what takes time, so a GPU's pair of helpers start
 * together, and are replaced only after a failure, which may have left them in any state.
 */
#include "daemon/devices/sharing_test.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/devices/test_helper.h"
#include "daemon/devices/test_pipe.h"
#include "src/base/log.h"
#include "src/device/pattern.h"

/* Even SIGKILL may not end a process that is stuck inside the kernel's driver. */
#define REAP_TIMEOUT_MS 3000
#define REAP_INTERVAL_US 500

struct side {
	pid_t pid; /* 0 if there is no helper */
	struct test_pipe pipe;
};

struct sharing_test {
	const struct device *gpu;
	struct side exporter, importer;
	int64_t deadline_ms;
	unsigned timeout_s;
};

static int side_start(struct side *side, const struct device *gpu, struct error *error)
{
	struct text uuid = device_id_text(&gpu->id);
	char *words[] = { "tcopyd", TEST_HELPER_FLAG, (char *)gpu->prefix, uuid.chars, NULL };
	posix_spawn_file_actions_t actions;
	int ends[2];
	int number;
	pid_t pid;

	if (side->pid)
		return 0;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, errno, "cannot make a socket for a helper");

	posix_spawn_file_actions_init(&actions);
	number = posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
	if (number == 0)
		number = posix_spawn(&pid, "/proc/self/exe", &actions, NULL, words, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (number != 0) {
		close(ends[0]);
		return error_errno(error, number, "cannot run /proc/self/exe as a helper");
	}

	*side = (struct side){ .pid = pid, .pipe.fd = ends[0] };
	return 0;
}

/* Waits, so that the helper's share of the GPU is free again. */
static void side_stop(struct side *side)
{
	int64_t deadline_ms = now_ms() + REAP_TIMEOUT_MS;

	if (!side->pid)
		return;

	kill(side->pid, SIGKILL);
	while (waitpid(side->pid, NULL, WNOHANG) == 0 && now_ms() < deadline_ms)
		usleep(REAP_INTERVAL_US);
	test_pipe_deinit(&side->pipe);
	side->pid = 0;
}

/* An IPC handle's importer must go before its exporter. */
static void stop_helpers(struct sharing_test *test)
{
	side_stop(&test->importer);
	side_stop(&test->exporter);
}

/* Takes @fd. */
static int ask(const struct sharing_test *test, struct side *side, const Tcopy__SharingTest *step,
               int fd, struct test_message *reply, struct error *error)
{
	if (test_pipe_send(&side->pipe, step, fd, error) == 0 &&
	    test_pipe_receive(&side->pipe, test->deadline_ms, reply, error) == 0)
		return reply->body->error ? wire_to_error(reply->body->error, error) : 0;

	if (error->code == ERROR_TIMEOUT)
		return error_set(error, ERROR_TIMEOUT, "it hangs for over %u s (--trial-timeout)",
		                 test->timeout_s);
	return error_prefix(error, "it has crashed");
}

static int take_steps(struct sharing_test *test, enum sharing way, struct test_message replies[3],
                      struct error *error)
{
	Tcopy__SharingTest step = TCOPY__SHARING_TEST__INIT;

	step.step = TCOPY__SHARING_TEST__STEP__OFFER;
	step.sharing = (Tcopy__Sharing)way;
	step.seed = pattern_choose_seed();
	if (ask(test, &test->exporter, &step, FRAME_NO_FD, &replies[0], error) < 0)
		return error_prefix(error, "a process cannot export memory");

	step.step = TCOPY__SHARING_TEST__STEP__ANSWER;
	step.exported = replies[0].body->exported;
	if (ask(test, &test->importer, &step, test_message_take_fd(&replies[0]), &replies[1],
	        error) < 0)
		return error_prefix(error, "a second process cannot use the first's data");

	step.step = TCOPY__SHARING_TEST__STEP__CONFIRM;
	if (ask(test, &test->exporter, &step, FRAME_NO_FD, &replies[2], error) < 0)
		return error_prefix(error, "a process cannot read what a second wrote");
	return 0;
}

static int try_way(struct sharing_test *test, enum sharing way, struct error *error)
{
	struct test_message replies[3] = { 0 };
	int r;

	if (side_start(&test->exporter, test->gpu, error) < 0 ||
	    side_start(&test->importer, test->gpu, error) < 0)
		return -1;

	test->deadline_ms = now_ms() + test->timeout_s * INT64_C(1000);
	r = take_steps(test, way, replies, error);
	for (size_t i = 0; i < ARRAY_SIZE(replies); i++)
		test_message_deinit(&replies[i]);
	return r;
}

/* Returns whether it ran out of time. */
static bool judge(struct sharing_test *test, enum sharing way, struct error *verdict)
{
	struct error error;

	*verdict = (struct error){ 0 };
	if (try_way(test, way, &error) == 0)
		return false;

	/* A GPU that is full for now has shown nothing against this way. */
	if (error.code == ERROR_OUT_OF_MEMORY)
		log_warning("taking sharing by %s on trust: %s", sharing_name(way), error.message);
	else
		error_set(verdict, ERROR_DEVICE, "sharing by %s failed its test: %s",
		          sharing_name(way), error.message);
	stop_helpers(test);
	return error.code == ERROR_TIMEOUT;
}

void sharing_test_run(const struct device *gpu, unsigned timeout_s, struct verdicts *verdicts)
{
	struct sharing_test test = { .gpu = gpu, .timeout_s = timeout_s };
	enum sharing best = (enum sharing)__builtin_ctz(gpu->sharings);
	bool best_was_late = false;
	bool another_works = false;

	FOR_EACH_SHARING(way, gpu->sharings) {
		bool was_late = verdicts->untried & 1U << way &&
		                judge(&test, way, &verdicts->of[way]);

		if (way == best)
			best_was_late = was_late;
		else
			another_works |= verdicts->of[way].code == ERROR_NONE;
	}
	/* The preferred way is tested first, so the driver's cold start may have made it late. */
	if (best_was_late && another_works)
		judge(&test, best, &verdicts->of[best]);
	stop_helpers(&test);
	verdicts->untried = 0;
}

void verdicts_explain(const struct verdicts *verdicts, unsigned ways, struct error *error)
{
	const char *separator = "";

	FOR_EACH_SHARING(way, ways) {
		if (verdicts->of[way].code != ERROR_NONE)
			error_append(error, "%s%s", separator, verdicts->of[way].message);
		else
			error_append(error, "%sthe driver does not offer %s", separator,
			             sharing_name(way));
		separator = "; and ";
	}
}

unsigned verdicts_usable(const struct verdicts *verdicts, const struct device *device)
{
	unsigned usable = 0;

	FOR_EACH_SHARING(way, device->sharings)
		if (verdicts->of[way].code == ERROR_NONE)
			usable |= 1U << way;
	return usable;
}

int verdicts_choose(const struct verdicts *verdicts, const struct device *device,
                    enum sharing wanted, enum sharing *sharing, struct error *error)
{
	unsigned ways = verdicts_usable(verdicts, device) & (wanted ? 1U << wanted : ~0U);

	if (ways) {
		*sharing = (enum sharing)__builtin_ctz(ways);
		return 0;
	}
	*error = wanted ? (struct error){ ERROR_UNSUPPORTED, "" }
	                : (struct error){ ERROR_DEVICE, "GPU sharing is unusable: " };
	verdicts_explain(verdicts, wanted ? 1U << wanted : device->backend->sharings, error);
	return -1;
}
