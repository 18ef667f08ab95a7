#include "daemon/server/server.h"

#include <signal.h>
#include <stdlib.h>
#include <utlist.h>

#include "daemon/server/connection.h"
#include "daemon/server/listener.h"
#include "daemon/server/notify.h"
#include "src/base/log.h"

static void on_accept(void *server, int fd)
{
	struct error error;

	if (connection_new(server, fd, &error) < 0)
		log_warning("cannot take a client: %s", error.message);
}

static void on_stop_signal(evutil_socket_t number UNUSED, short events UNUSED, void *base)
{
	event_base_loopexit(base, NULL);
}

static int server_start(struct server *server, const struct options *options, struct error *error)
{
	static const int stop_signals[] = { SIGTERM, SIGINT };
	struct address address;

	server->base = event_base_new();
	if (!server->base)
		return error_set(error, ERROR_SYSTEM, "cannot make an event loop");
	server->tokens.base = server->base;

	for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++) {
		server->stop_signals[i] = evsignal_new(server->base, stop_signals[i],
		                                       on_stop_signal, server->base);
		if (!server->stop_signals[i] || event_add(server->stop_signals[i], NULL) < 0)
			return error_no_memory(error);
	}

	/* The socket comes first: a second daemon leaves the GPUs alone, and early clients wait. */
	if (address_choose(options->socket, &address, error) < 0 ||
	    listener_new(server->base, &address, options->socket_mode, on_accept, server,
	                 &server->listener, error) < 0 ||
	    devices_init(&server->devices, server->base, options, error) < 0)
		return -1;

	log_info("version %s is listening on %s", PACKAGE_VERSION,
	         text_quote(address.socket.sun_path).chars);
	return 0;
}

int server_new(const struct options *options, struct server **serverp, struct error *error)
{
	struct server *server = calloc(1, sizeof(*server));

	if (!server)
		return error_no_memory(error);
	if (server_start(server, options, error) < 0) {
		server_free(server);
		return -1;
	}

	*serverp = server;
	return 0;
}

int server_run(struct server *server, struct error *error)
{
	if (notify_send("READY=1", error) < 0)
		log_warning("%s", error->message);
	if (event_base_dispatch(server->base) < 0)
		return error_set(error, ERROR_SYSTEM, "the event loop failed");
	return devices_check(&server->devices, error);
}

void server_free(struct server *server)
{
	struct connection *connection;
	struct connection *next;

	if (!server)
		return;

	listener_free(server->listener);
	DL_FOREACH_SAFE(server->connections, connection, next)
		connection_drop(connection);
	tokens_deinit(&server->tokens);
	names_deinit(&server->names);
	devices_deinit(&server->devices, server->base);
	accounts_deinit(&server->accounts);

	for (size_t i = 0; i < ARRAY_SIZE(server->stop_signals); i++)
		if (server->stop_signals[i])
			event_free(server->stop_signals[i]);
	if (server->base)
		event_base_free(server->base);
	free(server);
}
