/* The life of a client: waiting for a daemon or starting one, and leaving it. */
#include "client/api/api.h"
#include "client/api/fork.h"
#include "client/copy/fence.h"
#include "client/link/start.h"
#include "client/link/wait.h"
#include "client/memory/import.h"
#include "client/memory/parking.h"

#define FIRST_PAUSE_US 2000
#define LAST_PAUSE_US 50000
/* With no time-out, for a daemon that is there or is being started, but takes no connection. */
#define BUSY_TIMEOUT_MS 60000
#define LEAVE_TIMEOUT_MS 500

struct attempt {
	const tcopy_connect_options *options;
	struct start start;
	int64_t busy_deadline_ms;
};

/* Returns 1 after a failure that time may mend, which is then in @error. */
static int try_once(struct attempt *attempt, tcopy_client **client, struct error *error)
{
	const tcopy_connect_options *options = attempt->options;
	struct client_hooks hooks = { parking_release, imports_tidy };

	if (client_new(options, hooks, client, error) == 0)
		return 0;
	if (error->code != ERROR_DISCONNECTED && error->code != ERROR_TIMEOUT)
		return -1;
	if (options->timeout_ms == 0 && now_ms() >= attempt->busy_deadline_ms)
		return -1;
	if (error->code == ERROR_TIMEOUT)
		return 1;
	if (options->start)
		return start_advance(&attempt->start, options, error) < 0 ? -1 : 1;
	return options->timeout_ms == 0 ? -1 : 1;
}

static int connect_patiently(const tcopy_connect_options *options, tcopy_client **client,
                             struct error *error)
{
	struct attempt attempt = { options, START_INIT, now_ms() + BUSY_TIMEOUT_MS };
	struct waiting waiting = waiting_begin(0);
	int64_t pause_us = FIRST_PAUSE_US;
	struct error ending;
	int r;

	while ((r = try_once(&attempt, client, error)) > 0) {
		if (waiting_pause(&waiting, pause_us, &ending) < 0) {
			if (ending.code == ERROR_CANCELLED)
				*error = ending;
			error->code = ending.code;
			break;
		}
		pause_us = MIN(2 * pause_us, LAST_PAUSE_US);
	}
	start_deinit(&attempt.start);
	return r == 0 ? 0 : -1;
}

tcopy_status tcopy_connect(const tcopy_connect_options *options, tcopy_client **client)
{
	tcopy_connect_options chosen;
	struct long_wait wait;
	struct error error;
	int r;

	if (api_require(client, &error) < 0 || api_read_struct(&chosen, options, &error) < 0 ||
	    timeout_check(chosen.timeout_ms, &error) < 0 || fork_install_handlers(&error) < 0)
		return api_return(-1, &error);

	long_wait_begin(&wait, chosen.timeout_ms, NULL, NULL);
	r = connect_patiently(&chosen, client, &error);
	patience_pop();
	return api_return(r, &error);
}

const char *tcopy_socket(const tcopy_client *client)
{
	return client ? client->link.address.socket.sun_path : NULL;
}

/* The connection may outlast the client, and even its closing would reach the daemon only later. */
static void leave(tcopy_client *client)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Leave message = TCOPY__LEAVE__INIT;
	struct patience patience = { .deadline_ms = now_ms() + LEAVE_TIMEOUT_MS };
	struct exchange exchange = { .connection = link_connection(&client->link) };
	struct error ignored;

	if (!exchange.connection)
		return;

	WIRE_SET_REQUEST(&request, LEAVE, leave, &message);
	patience_push(&patience);
	link_finish(&client->link, &exchange,
	            link_start(&client->link, &request, &exchange, &ignored), &ignored);
	patience_pop();
}

void tcopy_leave(tcopy_client *client)
{
	if (!client)
		return;

	client->has_left = true;
	link_ring_alarms(&client->link, &client->leave_alarms);
	imports_stop_caching(client);
	if (atomic_exchange(&client->has_presence, false))
		leave(client);
}

void tcopy_disconnect(tcopy_client *client)
{
	struct error they_stay_parked;

	if (!client)
		return;

	fences_end(client);
	parking_release(&they_stay_parked);
	handles_delete_all(client);
	tcopy_leave(client);
	client_unref(client);
}

tcopy_interrupt tcopy_set_interrupt(tcopy_interrupt interrupt)
{
	struct patience *patience = patience_of_thread();
	tcopy_interrupt before = { patience->progress, patience->context };

	patience->progress = interrupt.progress;
	patience->context = interrupt.context;
	return before;
}
