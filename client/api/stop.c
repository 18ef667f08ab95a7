/* Ending the daemon. */
#include <poll.h>

#include "client/api/api.h"
#include "client/link/client.h"

/* Nothing is ever written to the pipe: it ends once the socket is free. */
static int await_end(int stop_pipe, struct error *error)
{
	struct waiting waiting = waiting_begin(0);
	struct pollfd source = { stop_pipe, POLLIN, 0 };

	if (stop_pipe < 0)
		return error_set(
			error, ERROR_LIMIT,
			"the daemon is stopping, but no descriptor is free to wait for that");
	while (poll(&source, 1, (int)MIN(MAX(waiting.wake_ms - now_ms(), 0), INT32_MAX)) <= 0)
		if (waiting_go_on(&waiting, error) < 0)
			return error_prefix(error, "the daemon is still stopping");
	return 0;
}

tcopy_status tcopy_stop(tcopy_client *client)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Stop message = TCOPY__STOP__INIT;
	struct exchange exchange = { 0 };
	struct error error;
	int r;

	if (api_require(client, &error) < 0)
		return api_return(-1, &error);

	WIRE_SET_REQUEST(&request, STOP, stop, &message);
	r = link_call(&client->link, &request, TCOPY__REPLY__KIND__NOT_SET, &exchange, &error);
	if (r == 0)
		r = await_end(exchange.fd, &error);
	exchange_deinit(&client->link, &exchange);
	return api_return(r, &error);
}
