/*
 * chaos-member DEVICE SEED PLACE: a channel's writer, or one of its readers, as ledger.h lays the
 * places out. The seed chooses its habits.
 */
#include "tests/chaos/member.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#define MAX_DAWDLE_US 500

void member_require(const struct member *member, tcopy_status status, const char *call)
{
	if (status != TCOPY_OK)
		fail("on '%s', %s gave %d: %s", member->name, call, status, tcopy_last_error());
}

void member_dawdle(struct member *member)
{
	if (actor_chance(&member->actor, 12))
		usleep((useconds_t)random_between(&member->actor.random, 0, MAX_DAWDLE_US));
}

/* With no time-out, so that a lost wake stops the stream. */
void await_readable(int fd)
{
	while (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, -1) < 0)
		if (errno != EINTR)
			fail("cannot poll a descriptor");
}

pthread_t start_thread(void *(*body)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, body, argument) != 0)
		fail("cannot start a thread");
	return thread;
}

int main(int argc, char **argv)
{
	struct member member;
	int place = actor_init(&member.actor, argc, argv);
	int channel = place / N_ROLES;

	member.name = channel == 0 ? "block" : "drop_oldest";
	member.on_full = channel == 0 ? TCOPY_BLOCK : TCOPY_DROP_OLDEST;
	member.stream = &member.actor.ledger->streams[channel];
	member.n_frames = &member.actor.ledger->n_frames[place];
	member.has_two_threads = actor_chance(&member.actor, 3);
	member.polls = actor_chance(&member.actor, 2);
	member.is_on_host = strcmp(member.actor.device, "cpu") == 0;

	if (place % N_ROLES == ROLE_WRITER)
		member_write(&member);
	else
		member_read(&member);
	tcopy_disconnect(member.actor.client);
	return EXIT_SUCCESS;
}
