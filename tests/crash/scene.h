/*
 * A supervised daemon on the shim's disk, and the changes to the name "a" that the tests interrupt.
 * Its model is small, with a tensor of two chunks and two of less than one.
 */
#pragma once

#include <pthread.h>

#include "tests/crash/disk.h"
#include "tests/service/tiers/support.h"

/* What "a" holds: a digit for each tensor's seed. */
#define ABSENT 0

struct change {
	const char *title;
	void (*prepare)(void);
	tcopy_status (*make)(tcopy_client *client);
	struct holding {
		int now, after_a_reboot;
	} before, after;
};

#define N_CHANGES 12
/* The places of some. */
#define FIRST_PUBLISH 0
#define REPLACEMENT 2
#define WRITE_BACK 5
extern const struct change changes[N_CHANGES];

extern struct scene {
	struct disk *disk;
	char title[256]; /* of what is being tried, for a failure to name */
	pid_t daemon;    /* that served when the change was prepared */
	int n_reboots;
} scene;

#define check(condition)                                                                   \
	ck_assert_msg(condition, "%s: not true: %s\n%s\n%.1500s", scene.title, #condition, \
	              tcopy_last_error(), rig_log())

/* Starts again, from no folder. @arguments may be NULL. */
void scene_begin(const char *const *arguments);
/* The same, with the journal on, up to the point where the change can be made. */
void scene_prepare(const struct change *change);

/* See struct disk. */
void scene_set_trap(unsigned calls, int number, int failure, bool lasts);
void scene_clear_trap(void);
/* Adds the call that was caught to the title. */
void scene_note_trap(void);

tcopy_status scene_publish(tcopy_client *client, int seeds, bool persistent);
/* Opens "a", which must be whole, and says what it holds. */
int scene_read(void);
/* Whether the folder has just the names' files, and the journal has all that led there. */
bool scene_is_at_rest(void);
void scene_await_tidiness(void);

/* Kills the daemon and its supervisor, and checks that the journal has missed nothing. */
void scene_cut_power(void);
/*
 * Then boots from each disk that a cut after so many events could leave. "a" must hold one of the
 * two. What this test has tried before is left out.
 */
void scene_try_reboots(size_t n_events, int seeds, int other_seeds);

/* A call on a thread and a connection of its own. */
struct errand {
	tcopy_status (*call)(tcopy_client *client);
	tcopy_client *client;
	pthread_t thread;
	atomic_bool is_done;
	tcopy_status status;
	char message[1024];
};

void errand_start(struct errand *errand, tcopy_status (*call)(tcopy_client *client));
tcopy_status errand_join(struct errand *errand);
