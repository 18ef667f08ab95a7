#include "daemon/work/chores.h"

#include <utlist.h>

#define CREDIT_PER_TURN 1024

/* A timer of no length fires after the loop has looked at everyone else. */
static void plan_next_turn(struct chores *chores)
{
	if ((chores->queue || chores->credit < CREDIT_PER_TURN / 2) &&
	    !evtimer_pending(chores->next_turn, NULL) &&
	    evtimer_add(chores->next_turn, &(struct timeval){ 0 }) < 0)
		event_active(chores->next_turn, EV_TIMEOUT, 0);
}

void chores_start(struct chores *chores, struct chore *chore)
{
	if (!chore->step(chore))
		DL_APPEND(chores->queue, chore);
	plan_next_turn(chores);
}

void chores_queue(struct chores *chores, struct chore *chore)
{
	DL_APPEND(chores->queue, chore);
	plan_next_turn(chores);
}

/* One that is not done goes to the back. It may be waiting for another, and have spent nothing. */
static void take_turn(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct chores *chores = argument;

	chores->credit = CREDIT_PER_TURN;
	for (const struct chore *first_put_back = NULL;
	     chores->queue && chores->queue != first_put_back && chores->credit > 0;) {
		struct chore *chore = chores->queue;
		bool is_done;

		DL_DELETE(chores->queue, chore);
		is_done = chore->step(chore);
		/* Only now, so that no chore's turn always comes with nothing to spend. */
		chores->credit--;
		if (is_done)
			continue;
		DL_APPEND(chores->queue, chore);
		first_put_back = first_put_back ? first_put_back : chore;
	}
	/* What requests start in the meantime has credit of its own. */
	chores->credit = CREDIT_PER_TURN;
	plan_next_turn(chores);
}

bool chores_are_pending(const struct chores *chores)
{
	return chores->queue != NULL;
}

int chores_init(struct chores *chores, struct event_base *base, struct error *error)
{
	*chores = (struct chores){ .next_turn = evtimer_new(base, take_turn, chores),
		                   .credit = CREDIT_PER_TURN };
	return chores->next_turn ? 0 : error_no_memory(error);
}

void chores_deinit(struct chores *chores)
{
	while (chores->queue)
		take_turn(-1, 0, chores);
	if (chores->next_turn)
		event_free(chores->next_turn);
}
