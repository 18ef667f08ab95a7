#include "tests/chaos/actor.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

void fail(const char *format, ...)
{
	char message[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	fprintf(stderr, "client %d: %s\n", getpid(), message);
	_exit(EXIT_FAILURE);
}

bool actor_accept(struct actor *actor, tcopy_status status, const char *call)
{
	bool is_lost_lock = status == TCOPY_ERROR_CONFLICT &&
	                    strstr(tcopy_last_error(), "ended with the daemon");
	uint64_t since = is_lost_lock ? actor->oldest_era : actor->era;

	if (status == TCOPY_OK)
		return true;
	if ((status != TCOPY_ERROR_DISCONNECTED && !is_lost_lock) ||
	    (since % 2 == 0 && since == actor->ledger->era))
		fail("%s gave %d: %s", call, status, tcopy_last_error());
	actor->ledger->n_interrupted++;
	return false;
}

bool actor_chance(struct actor *actor, int one_in)
{
	return random_between(&actor->random, 1, one_in) == 1;
}

int actor_init(struct actor *actor, int argc, char **argv)
{
	tcopy_connect_options options = { .size = sizeof(options), .n_threads = 2 };

	*actor = (struct actor){ .ledger = ledger_map() };
	if (argc != 4 || !actor->ledger)
		fail("this program is for chaos.test to run");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	actor->device = argv[1];
	actor->random.state = strtoull(argv[2], NULL, 10);
	do
		actor->era = actor->ledger->era;
	while (!TRY(actor, tcopy_connect(&options, &actor->client)));
	return (int)strtol(argv[3], NULL, 10);
}
