#include "client/ctl/interrupt.h"

#include <signal.h>
#include <unistd.h>

#include "client/ctl/output.h"

/* For a file that does not answer. A second signal is no sign of that: timeout(1) sends two. */
#define GRACE_SECONDS 3

static volatile sig_atomic_t pending;

static void give_up(int number __attribute__((unused)))
{
	interrupt_deliver();
}

static void note(int number)
{
	if (pending)
		return;

	pending = number;
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = give_up }, NULL);
	alarm(GRACE_SECONDS);
}

void interrupt_defer(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action = { .sa_handler = note, .sa_flags = SA_RESTART };

	sigfillset(&action.sa_mask);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		struct sigaction inherited;

		/* Under nohup, or in a script's background, a signal is meant to be ignored. */
		sigaction(numbers[i], NULL, &inherited);
		if (inherited.sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
	}
}

bool interrupt_is_pending(void)
{
	return pending != 0;
}

void interrupt_deliver(void)
{
	if (!pending)
		return;

	signal(pending, SIG_DFL);
	raise(pending);
}
