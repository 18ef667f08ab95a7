/* Ctrl-C, SIGTERM and SIGHUP, put off until the work in hand has been undone. */
#pragma once

#include <stdbool.h>

/* From now on these signals are only noted. If undoing takes too long, they end the process. */
void interrupt_defer(void);
bool interrupt_is_pending(void);

/* Ends the process by the signal that was noted, if there is one. */
void interrupt_deliver(void);
