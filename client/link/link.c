#include "client/link/link.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/link/dial.h"
#include "src/base/patience.h"

/* A daemon answers only once it has started the driver and restored its names. */
#define WELCOME_TIMEOUT_MS 60000

void link_end_exchanges(struct link *link, int state)
{
	struct exchange *exchange;

	link->abandoned.count = 0;
	while ((exchange = table_first(&link->exchanges))) {
		table_remove(&link->exchanges, &exchange->link);
		exchange->state = state;
		alarms_ring(&exchange->alarms);
	}
}

/* A daemon that sends a new client away has given a reason of its own. */
void link_break(struct link *link, const struct error *cause)
{
	bool is_refusal = link->welcome_due_ms != NO_DEADLINE && cause->code != ERROR_DISCONNECTED;

	if (link->is_broken)
		return;

	link->is_broken = true;
	error_set(&link->failure, is_refusal ? cause->code : ERROR_DISCONNECTED,
	          "%s the daemon at %s: %s", is_refusal ? "cannot connect to" : "lost",
	          text_quote(link->address.socket.sun_path).chars, cause->message);
	link_end_exchanges(link, EXCHANGE_LOST);
	shutdown(link->fd, SHUT_RDWR);
	pthread_cond_broadcast(&link->progress);
}

int link_read_welcome(struct link *link, const Tcopy__Welcome *message, struct error *error)
{
	if (message->version != PROTOCOL_VERSION)
		return error_set(error, ERROR_UNSUPPORTED,
		                 "it speaks protocol version %u, and this library %d: upgrade "
		                 "tcopyd, and restart it",
		                 message->version, PROTOCOL_VERSION);

	if (welcome_read(&link->welcome, message, error) < 0)
		return -1;
	link->uid = message->uid;
	link->first_handle = message->first_handle;
	link->welcome_due_ms = NO_DEADLINE;
	return 0;
}

void exchange_clear(struct exchange *exchange)
{
	if (exchange->reply && exchange->fd >= 0)
		close(exchange->fd);
	arena_deinit(&exchange->arena);
	*exchange = (struct exchange){ 0 };
}

void link_reset_streams(struct link *link)
{
	frame_reader_deinit(&link->reader);
	frame_writer_deinit(&link->writer);
	link->reader.takes_fds = true;
}

/* Requests may follow the Hello at once. */
static int connect_locked(struct link *link, struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Hello hello = TCOPY__HELLO__INIT;

	if (link->fd >= 0)
		close(link->fd);
	link_reset_streams(link);
	link->parks.count = link->deletes.count = link->unmaps.count = 0;
	link->fd = dial(&link->address, error);
	if (link->fd < 0)
		return -1;

	link->address.origin = ADDRESS_CHOSEN;
	hello.version = PROTOCOL_VERSION;
	hello.command = wire_from_string(program_invocation_short_name);
	request.id = ++link->last_id;
	WIRE_SET_REQUEST(&request, HELLO, hello, &hello);
	if (frame_writer_add(&link->writer, &request.base, FRAME_NO_FD, error) < 0)
		return -1;
	link->is_broken = false;
	link->n_connections++;
	link->welcome_due_ms = now_ms() + WELCOME_TIMEOUT_MS;
	return 0;
}

/* A thread that is still in poll() would go on watching the old socket. */
int link_mend(struct link *link, struct error *error)
{
	while (link->is_broken && link->n_pollers > 0)
		pthread_cond_wait(&link->progress, &link->lock);
	if (!link->is_broken || connect_locked(link, error) == 0)
		return 0;

	error->code = ERROR_DISCONNECTED;
	return error_prefix(error, "%s; and now", link->failure.message);
}

int link_init(struct link *link, const char *path, struct error *error)
{
	*link = (struct link){ .fd = -1 };
	if (address_choose(path, &link->address, error) < 0 || connect_locked(link, error) < 0) {
		if (link->fd >= 0)
			close(link->fd);
		return -1;
	}

	address_make_absolute(&link->address);
	pthread_mutex_init(&link->lock, NULL);
	pthread_cond_init(&link->progress, NULL);
	return 0;
}

uint64_t link_connection(struct link *link)
{
	uint64_t number;

	pthread_mutex_lock(&link->lock);
	number = link->is_broken ? 0 : link->n_connections;
	pthread_mutex_unlock(&link->lock);
	return number;
}

uint64_t link_first_handle(struct link *link)
{
	uint64_t handle;

	pthread_mutex_lock(&link->lock);
	handle = link->first_handle;
	pthread_mutex_unlock(&link->lock);
	return handle;
}

uint32_t link_uid(struct link *link)
{
	uint32_t uid;

	pthread_mutex_lock(&link->lock);
	uid = link->uid;
	pthread_mutex_unlock(&link->lock);
	return uid;
}

void link_get_welcome(struct link *link, struct welcome *welcome)
{
	pthread_mutex_lock(&link->lock);
	*welcome = link->welcome;
	pthread_mutex_unlock(&link->lock);
}

int link_check_handle(struct link *link, uint64_t handle, struct error *error)
{
	bool is_stale;

	pthread_mutex_lock(&link->lock);
	is_stale = link->is_broken || link->welcome_due_ms != NO_DEADLINE ||
	           handle < link->first_handle;
	pthread_mutex_unlock(&link->lock);
	return is_stale ? error_set(error, ERROR_DISCONNECTED,
	                            "the tensor is from before the daemon ended or restarted, and "
	                            "can only be read")
	                : 0;
}

void link_deinit(struct link *link)
{
	/* A child that is being forked this moment would keep it open. */
	shutdown(link->fd, SHUT_RDWR);
	close(link->fd);
	frame_reader_deinit(&link->reader);
	frame_writer_deinit(&link->writer);
	free(link->abandoned.ids);
	free(link->parks.ids);
	free(link->deletes.ids);
	free(link->unmaps.ids);
	free(link->recalls.ids);
	pthread_cond_destroy(&link->progress);
	pthread_mutex_destroy(&link->lock);
}

void link_set_alarm(struct link *link, struct alarm *alarm, struct alarm **list)
{
	pthread_mutex_lock(&link->lock);
	alarm_set(alarm, list);
	pthread_mutex_unlock(&link->lock);
}

void link_clear_alarm(struct link *link, struct alarm *alarm)
{
	pthread_mutex_lock(&link->lock);
	alarm_clear(alarm);
	pthread_mutex_unlock(&link->lock);
}

void link_ring_alarms(struct link *link, struct alarm **list)
{
	pthread_mutex_lock(&link->lock);
	alarms_ring(list);
	pthread_mutex_unlock(&link->lock);
}
