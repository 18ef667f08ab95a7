#include "daemon/service/server.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/persist/notify.h"
#include "daemon/connection/connection.h"
#include "daemon/service/listener.h"
#include "daemon/persist/restore.h"
#include "src/base/log.h"

static void on_accept(void *server, int fd, const struct error *refusal)
{
	struct error error;

	if (refusal)
		connection_refuse(fd, refusal);
	else if (connection_new(server, fd, &error) < 0)
		log_warning("cannot take a client: %s", error.message);
}

static void on_stop_signal(evutil_socket_t number UNUSED, short events UNUSED, void *base)
{
	event_base_loopexit(base, NULL);
}

static void on_libevent_message(int severity UNUSED, const char *message)
{
	log_warning("libevent: %s", message);
}

static int server_start(struct server *server, const struct options *options,
                        struct inheritance *inheritance, struct error *error)
{
	static const int stop_signals[] = { SIGTERM, SIGINT };

	event_set_log_callback(on_libevent_message);
	server->base = event_base_new();
	if (!server->base)
		return error_set(error, ERROR_SYSTEM, "cannot make an event loop");
	server->tokens.base = server->base;
	if (busy_poll_init(&server->busy_poll, server->base, error) < 0)
		return -1;

	for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++) {
		server->stop_signals[i] = evsignal_new(server->base, stop_signals[i],
		                                       on_stop_signal, server->base);
		if (!server->stop_signals[i] || event_add(server->stop_signals[i], NULL) < 0)
			return error_no_memory(error);
	}

	/* The socket comes first: a second daemon leaves the GPUs alone, and early clients wait. */
	if (endpoint_init(&server->endpoint, options, inheritance, error) < 0 ||
	    keeper_init(&server->recovery.keeper, server->base, inheritance, error) < 0 ||
	    devices_init(&server->devices, server->base, options,
	                 inheritance_has(inheritance, INHERITED_CATALOGUE), error) < 0 ||
	    restore_names(server, inheritance, error) < 0 ||
	    listener_new(server->base, server->endpoint.fd, on_accept, server, &server->listener,
	                 error) < 0)
		return -1;

	server->is_supervised = inheritance_has(inheritance, INHERITED_NOTIFY);
	server->is_managed = server->is_supervised
	                             ? !inheritance_has(inheritance, INHERITED_LISTENER)
	                             : !server->endpoint.bound || notify_systemd_supervises();

	/* Only now, so that a lower limit drops no name. */
	memcpy(server->accounts.limits, options->allowances, sizeof(options->allowances));
	log_info("version %s is listening on %s", PACKAGE_VERSION,
	         text_quote(server->endpoint.address.socket.sun_path).chars);
	return 0;
}

int server_new(const struct options *options, struct inheritance *inheritance,
               struct server **serverp, struct error *error)
{
	struct server *server = calloc(1, sizeof(*server));

	if (!server)
		return error_no_memory(error);

	server->endpoint.fd = server->endpoint.lock_fd = server->recovery.keeper.socket = -1;
	server->stop_pipe = server->recovery.version_file.fd = -1;
	accounts_init(&server->accounts);
	if (server_start(server, options, inheritance, error) < 0) {
		server_free(server);
		return -1;
	}

	*serverp = server;
	return 0;
}

int server_run(struct server *server, struct error *error)
{
	keeper_say_ready(&server->recovery.keeper);
	if (event_base_dispatch(server->base) < 0)
		return error_set(error, ERROR_SYSTEM, "the event loop failed");
	return devices_check(&server->devices, error);
}

bool server_free(struct server *server)
{
	struct connection *connection;
	struct connection *next;
	struct name *name;

	if (!server)
		return true;

	listener_free(server->listener);
	version_file_deinit(&server->recovery.version_file);
	endpoint_deinit(&server->endpoint);
	keeper_stop(&server->recovery.keeper);
	DL_FOREACH_SAFE(server->connections, connection, next)
		connection_drop(connection);
	tokens_deinit(&server->tokens);
	while ((name = table_first(&server->names.table))) {
		record_bequeath(&server->recovery, name->record);
		names_remove(&server->names, name);
	}
	if (!devices_deinit(&server->devices))
		return false;
	if (server->recovery.is_on)
		catalogue_deinit(&server->recovery.catalogue);
	keeper_deinit(&server->recovery.keeper);
	for (struct account *account = table_first(&server->accounts.table); account;
	     account = table_next(&account->link))
		backlogs_drop(account);
	accounts_deinit(&server->accounts);

	for (size_t i = 0; i < ARRAY_SIZE(server->stop_signals); i++)
		if (server->stop_signals[i])
			event_free(server->stop_signals[i]);
	if (server->stop_pipe >= 0)
		close(server->stop_pipe);
	busy_poll_deinit(&server->busy_poll);
	if (server->base)
		event_base_free(server->base);
	free(server);
	return true;
}
