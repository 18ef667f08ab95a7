/*
 * Both sides of a trial are helpers, so that a driver that hangs or crashes on either costs the
 * daemon nothing. Starting CUDA is what takes time, so a GPU's pair of helpers start together, and
 * are replaced only after a failure, which may have left them in any state.
 */
#include "daemon/devices/sharing_test.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/devices/test_pipe.h"
#include "daemon/devices/test_helper.h"
#include "src/base/log.h"
#include "src/device/pattern.h"

/* Even SIGKILL may not end a process that is stuck inside the kernel's driver. */
#define REAP_TIMEOUT_MS 3000
#define REAP_INTERVAL_US 500

struct side {
	pid_t pid; /* 0 if there is no helper */
	struct channel channel;
};

struct trial {
	const struct device *gpu;
	struct side exporter, importer;
	int64_t deadline_ms;
	unsigned timeout_s;
};

static int side_start(struct side *side, const struct device *gpu, struct error *error)
{
	struct text uuid = device_id_text(&gpu->id);
	char *words[] = { "tcopyd", HELPER_FLAG, uuid.chars, NULL };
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

	*side = (struct side){ .pid = pid, .channel.fd = ends[0] };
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
	channel_deinit(&side->channel);
	side->pid = 0;
}

/* An IPC handle's importer must go before its exporter. */
static void stop_helpers(struct trial *trial)
{
	side_stop(&trial->importer);
	side_stop(&trial->exporter);
}

/* Takes @fd. */
static int ask(const struct trial *trial, struct side *side, const Tcopy__Trial *step, int fd,
               struct letter *reply, struct error *error)
{
	if (channel_send(&side->channel, step, fd, error) == 0 &&
	    channel_receive(&side->channel, trial->deadline_ms, reply, error) == 0)
		return reply->trial->error ? wire_to_error(reply->trial->error, error) : 0;

	if (error->code == ERROR_TIMEOUT)
		return error_set(error, ERROR_TIMEOUT, "it hangs for over %u s (--trial-timeout)",
		                 trial->timeout_s);
	return error_prefix(error, "it has crashed");
}

static int take_steps(struct trial *trial, enum sharing way, struct letter replies[3],
                      struct error *error)
{
	Tcopy__Trial step = TCOPY__TRIAL__INIT;

	step.step = TCOPY__TRIAL__STEP__OFFER;
	step.sharing = (Tcopy__Sharing)way;
	step.seed = pattern_choose_seed();
	if (ask(trial, &trial->exporter, &step, FRAME_NO_FD, &replies[0], error) < 0)
		return error_prefix(error, "a process cannot export memory");

	step.step = TCOPY__TRIAL__STEP__ANSWER;
	step.exported = replies[0].trial->exported;
	if (ask(trial, &trial->importer, &step, letter_take_fd(&replies[0]), &replies[1], error) <
	    0)
		return error_prefix(error, "a second process cannot use the first's data");

	step.step = TCOPY__TRIAL__STEP__CONFIRM;
	if (ask(trial, &trial->exporter, &step, FRAME_NO_FD, &replies[2], error) < 0)
		return error_prefix(error, "a process cannot read what a second wrote");
	return 0;
}

static int try_way(struct trial *trial, enum sharing way, struct error *error)
{
	struct letter replies[3] = { 0 };
	int r;

	if (side_start(&trial->exporter, trial->gpu, error) < 0 ||
	    side_start(&trial->importer, trial->gpu, error) < 0)
		return -1;

	trial->deadline_ms = now_ms() + trial->timeout_s * INT64_C(1000);
	r = take_steps(trial, way, replies, error);
	for (size_t i = 0; i < ARRAY_SIZE(replies); i++)
		letter_deinit(&replies[i]);
	return r;
}

/* Returns whether it ran out of time. */
static bool judge(struct trial *trial, enum sharing way, struct error *verdict)
{
	struct error error;

	*verdict = (struct error){ 0 };
	if (try_way(trial, way, &error) == 0)
		return false;

	/* A GPU that is full for now has shown nothing against this way. */
	if (error.code == ERROR_OUT_OF_MEMORY)
		log_warning("taking sharing by %s on trust: %s", sharing_name(way), error.message);
	else
		error_set(verdict, ERROR_DEVICE, "sharing by %s failed its trial: %s",
		          sharing_name(way), error.message);
	stop_helpers(trial);
	return error.code == ERROR_TIMEOUT;
}

void trial_run(const struct device *gpu, unsigned timeout_s, struct verdicts *verdicts)
{
	struct trial trial = { .gpu = gpu, .timeout_s = timeout_s };
	struct error *vmm = &verdicts->of[SHARING_VMM], *ipc = &verdicts->of[SHARING_IPC];
	bool vmm_was_late = verdicts->untried & 1U << SHARING_VMM &&
	                    judge(&trial, SHARING_VMM, vmm);

	if (verdicts->untried & 1U << SHARING_IPC)
		judge(&trial, SHARING_IPC, ipc);
	/* The first way pays for a cold start, and names on IPC memory would not survive a restart.
	 */
	if (vmm_was_late && ipc->code == ERROR_NONE)
		judge(&trial, SHARING_VMM, vmm);
	stop_helpers(&trial);
	verdicts->untried = 0;
}

const char *verdicts_why_not(const struct verdicts *verdicts, enum sharing way)
{
	if (verdicts->of[way].code != ERROR_NONE)
		return verdicts->of[way].message;
	return way == SHARING_VMM ? "the driver does not offer vmm"
	                          : "the driver does not offer ipc";
}

/* Descriptors are preferred: they can be read-only, and their memory can outlive the daemon. */
int verdicts_choose(const struct verdicts *verdicts, const struct device *device,
                    enum sharing wanted, enum sharing *sharing, struct error *error)
{
	for (enum sharing way = SHARING_MEMFD; way <= SHARING_IPC; way++) {
		if (device->sharings & 1U << way && verdicts->of[way].code == ERROR_NONE &&
		    (wanted == SHARING_AUTO || wanted == way)) {
			*sharing = way;
			return 0;
		}
	}
	if (wanted)
		return error_set(error, ERROR_UNSUPPORTED, "%s",
		                 verdicts_why_not(verdicts, wanted));
	return error_set(error, ERROR_DEVICE, "GPU sharing is unusable: %s; and %s",
	                 verdicts_why_not(verdicts, SHARING_VMM),
	                 verdicts_why_not(verdicts, SHARING_IPC));
}
