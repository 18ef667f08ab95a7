#include "daemon/service/server.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/persist/notify.h"
#include "daemon/persist/restore.h"
#include "daemon/requests/requests.h"
#include "daemon/service/listener.h"
#include "src/base/log.h"

static void on_accept(void *connections, int fd, const struct error *refusal)
{
	struct error error;

	if (refusal)
		connection_refuse(fd, refusal);
	else if (connection_new(connections, fd, &error) < 0)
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

static int stop(struct daemon *daemon, const struct credentials *user, int *pipe_fd,
                struct error *error)
{
	return stopper_stop(&CONTAINER_OF(daemon, struct server, daemon)->stopper, user, pipe_fd,
	                    error);
}

static int daemon_init(struct daemon *daemon, struct event_base *base, struct error *error)
{
	daemon->connections = (struct connections){ base, &daemon->store, &daemon->devices,
		                                    .dispatch = requests_dispatch };
	daemon->stop = stop;
	if (store_init(&daemon->store, base, error) < 0)
		return -1;
	daemon->store.journal = &daemon->recovery.journal;
	daemon->store.devices = &daemon->devices;
	channel_recovery_init(&daemon->channel_recovery, &daemon->recovery);
	daemon->store.channels.journal = &daemon->channel_recovery.journal;
	return busy_poll_init(&daemon->connections.busy_poll, base, error);
}

static int server_start(struct server *server, const struct options *options,
                        struct inheritance *inheritance, struct error *error)
{
	static const int stop_signals[] = { SIGTERM, SIGINT };
	struct daemon *daemon = &server->daemon;
	struct stopper *stopper = &server->stopper;

	event_set_log_callback(on_libevent_message);
	server->base = event_base_new();
	if (!server->base)
		return error_set(error, ERROR_SYSTEM, "cannot make an event loop");
	if (daemon_init(daemon, server->base, error) < 0)
		return -1;

	for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++) {
		server->stop_signals[i] = evsignal_new(server->base, stop_signals[i],
		                                       on_stop_signal, server->base);
		if (!server->stop_signals[i] || event_add(server->stop_signals[i], NULL) < 0)
			return error_no_memory(error);
	}

	/* The socket comes first: a second daemon leaves the GPUs alone, and early clients wait. */
	if (endpoint_init(&server->endpoint, options, inheritance, error) < 0 ||
	    keeper_init(&daemon->recovery.keeper, server->base, inheritance, error) < 0 ||
	    devices_init(&daemon->devices, server->base, &options->devices,
	                 inheritance_has(inheritance, INHERITED_CATALOGUE), error) < 0)
		return -1;
	for (size_t i = 0; i < daemon->devices.count; i++)
		daemon->devices.list[i].allocator->chores = &daemon->store.chores;
	version_file_init(&daemon->recovery.version_file, &server->endpoint.address);
	if (state_init(&server->state, daemon, options,
	               inheritance_has(inheritance, INHERITED_NOTIFY), error) < 0 ||
	    tiers_init(&daemon->tiers, &daemon->store, server->base, error) < 0 ||
	    restore_names(&daemon->recovery, &daemon->store, inheritance, error) < 0 ||
	    listener_new(server->base, server->endpoint.fd, on_accept, &daemon->connections,
	                 &server->listener, error) < 0)
		return -1;

	tiers_mend(&daemon->tiers);
	stopper->keeper_socket = daemon->recovery.keeper.socket;
	stopper->is_supervised = inheritance_has(inheritance, INHERITED_NOTIFY);
	stopper->is_managed = stopper->is_supervised
	                              ? !inheritance_has(inheritance, INHERITED_LISTENER)
	                              : !server->endpoint.bound || notify_systemd_supervises();

	/* Only now, so that a lower limit drops no name. */
	memcpy(daemon->store.accounts.limits, options->allowances, sizeof(options->allowances));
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

	server->endpoint.fd = server->endpoint.lock_fd = server->stopper.pipe = -1;
	recovery_init(&server->daemon.recovery, &server->daemon.store.names);
	if (server_start(server, options, inheritance, error) < 0) {
		server_free(server);
		return -1;
	}

	*serverp = server;
	return 0;
}

int server_run(struct server *server, struct error *error)
{
	keeper_say_ready(&server->daemon.recovery.keeper);
	if (event_base_dispatch(server->base) < 0)
		return error_set(error, ERROR_SYSTEM, "the event loop failed");
	return devices_check(&server->daemon.devices, error);
}

/* The keeper has stopped, and so goes on holding the names. */
static bool daemon_deinit(struct daemon *daemon, struct state *state, bool has_served)
{
	struct store *store = &daemon->store;
	struct name *name;

	devices_stop(&daemon->devices);
	connections_drop_all(&daemon->connections);
	store_settle(store);
	state_finish(state, daemon, has_served);
	store_settle(store);
	tokens_deinit(&store->tokens);
	channels_leave(&store->channels);
	while ((name = table_first(&store->names.table))) {
		record_leave_for_successor(&daemon->recovery, name->record);
		names_remove(&store->names, name);
	}
	store_settle(store);
	state_deinit(state);
	if (!devices_deinit(&daemon->devices))
		return false;

	tiers_deinit(&daemon->tiers);
	if (daemon->recovery.is_on)
		catalogue_deinit(&daemon->recovery.catalogue);
	for (struct account *account = table_first(&store->accounts.table); account;
	     account = table_next(&account->link))
		backlogs_drop(account);
	store_deinit(store);
	keeper_deinit(&daemon->recovery.keeper);
	busy_poll_deinit(&daemon->connections.busy_poll);
	return true;
}

bool server_free(struct server *server)
{
	bool has_served = server && server->listener;

	if (!server)
		return true;

	listener_free(server->listener);
	version_file_deinit(&server->daemon.recovery.version_file);
	endpoint_deinit(&server->endpoint);
	keeper_stop(&server->daemon.recovery.keeper);
	if (server->base && !daemon_deinit(&server->daemon, &server->state, has_served))
		return false;

	for (size_t i = 0; i < ARRAY_SIZE(server->stop_signals); i++)
		if (server->stop_signals[i])
			event_free(server->stop_signals[i]);
	if (server->stopper.pipe >= 0)
		close(server->stopper.pipe);
	if (server->base)
		event_base_free(server->base);
	free(server);
	return true;
}
