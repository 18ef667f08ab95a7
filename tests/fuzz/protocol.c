/*
 * A conversation of four clients with a fresh daemon. Nobody could guess an id or a token, so in a
 * request a small handle, segment, channel or member N means the Nth that replies have named, and a
 * token of one byte does the same. A member's line stays open until a step closes it.
 */
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/connection/connection.h"
#include "proto/arena.h"
#include "tests/fuzz/service.h"
#include "tests/fuzz/steps.h"

#define N_CLIENTS 4
#define MAX_KNOWN 64
#define MAX_LINES 8

/* A step's control byte. */
#define CLIENT_BITS 0x03
#define WITH_SOCKET 0x04 /* whose other end becomes the next client, if the request is a Clone */
#define IN_A_HURRY 0x08  /* the next step does not wait for the daemon */
#define ACTION_BITS 0x70
#define ACTION_SCRIBBLE 0x20   /* an offset's two bytes, and bytes to put in the last export */
#define ACTION_WAKE 0x30       /* on the line that the first byte counts to, from 0 */
#define ACTION_CLOSE_LINE 0x40 /* likewise */
#define ACTION_BYTES 0x50      /* sent as they are, with no frame around them */
#define ACTION_HANG_UP 0x60
#define ACTION_RESTART 0x70

struct client {
	int socket; /* -1 until it has something to say */
	struct frame_reader reader;
	struct frame_writer writer;
};

struct known_ids {
	uint64_t list[MAX_KNOWN];
	size_t count;
};

struct conversation {
	struct service service;
	struct client clients[N_CLIENTS];
	struct known_ids handles, segments, channels, members;
	char tokens[MAX_KNOWN][sizeof(WIRE_TENSOR_TOKEN) - 1 + WIRE_TOKEN_DIGITS];
	size_t n_tokens;
	int lines[MAX_LINES];
	size_t n_lines; /* that have come */
	int export;
};

/* Two of one user, another in the same group, and root. */
static const struct credentials users[N_CLIENTS] = { { .uid = 1000, .gid = 1000 },
	                                             { .uid = 1000, .gid = 1000 },
	                                             { .uid = 1001, .gid = 1000 },
	                                             { .uid = 0, .gid = 0 } };
static const struct credentials *next_user;

int __wrap_peer_get_credentials(int socket, struct credentials *credentials, struct error *error);

int __wrap_peer_get_credentials(int socket UNUSED, struct credentials *credentials,
                                struct error *error UNUSED)
{
	*credentials = *next_user;
	credentials->pid = getpid();
	return 0;
}

static struct known_ids *ids_for(struct conversation *conversation,
                                 const ProtobufCFieldDescriptor *field)
{
	if (strncmp(field->name, "handle", 6) == 0 || strcmp(field->name, "base_handle") == 0 ||
	    strcmp(field->name, "bundle") == 0)
		return &conversation->handles;
	if (strcmp(field->name, "segment") == 0 || strcmp(field->name, "segments") == 0)
		return &conversation->segments;
	if (strcmp(field->name, "channel") == 0 && field->type == PROTOBUF_C_TYPE_FIXED64)
		return &conversation->channels;
	if (strcmp(field->name, "member") == 0)
		return &conversation->members;
	return NULL;
}

static void learn_id(const ProtobufCFieldDescriptor *field, void *value, void *conversation)
{
	struct known_ids *ids = ids_for(conversation, field);

	if (ids && *(uint64_t *)value > MAX_KNOWN && ids->count < MAX_KNOWN)
		ids->list[ids->count++] = *(uint64_t *)value;
}

static void substitute(const ProtobufCFieldDescriptor *field, void *value, void *context)
{
	struct conversation *conversation = context;
	const struct known_ids *ids = ids_for(conversation, field);
	ProtobufCBinaryData *token = value;
	uint64_t *id = value;

	if (strcmp(field->name, "token") == 0 && token->len == 1 &&
	    token->data[0] - 1U < conversation->n_tokens)
		*token = (ProtobufCBinaryData){
			sizeof(*conversation->tokens),
			(uint8_t *)conversation->tokens[token->data[0] - 1]
		};
	if (ids && *id - 1 < ids->count)
		*id = ids->list[*id - 1];
}

static void replace_fd(int *fd, int other)
{
	if (*fd >= 0)
		close(*fd);
	*fd = other;
}

static void read_reply(struct conversation *conversation, const struct frame *frame)
{
	struct arena arena = { 0 };
	struct error error;
	Tcopy__Reply *reply = arena_decode(&arena, &tcopy__reply__descriptor, frame->bytes,
	                                   frame->n_bytes, &error);

	REQUIRE(reply);
	message_visit(&reply->base, learn_id, conversation);
	if (reply->kind_case == TCOPY__REPLY__KIND_ERROR)
		fuzz_check_message(wire_chars(reply->error->message), reply->error->message.len);
	if (reply->kind_case == TCOPY__REPLY__KIND_TOKEN && conversation->n_tokens < MAX_KNOWN) {
		REQUIRE(reply->token->text.len == sizeof(*conversation->tokens));
		memcpy(conversation->tokens[conversation->n_tokens++], reply->token->text.data,
		       reply->token->text.len);
	}
	if (reply->kind_case == TCOPY__REPLY__KIND_JOINED)
		replace_fd(&conversation->lines[conversation->n_lines++ % MAX_LINES], frame->fd);
	else if (reply->kind_case == TCOPY__REPLY__KIND_EXPORTED)
		replace_fd(&conversation->export, frame->fd);
	else if (frame->fd >= 0)
		close(frame->fd);
	arena_deinit(&arena);
}

static void hang_up(struct client *client)
{
	if (client->socket >= 0)
		close(client->socket);
	frame_reader_deinit(&client->reader);
	frame_writer_deinit(&client->writer);
	*client = (struct client){ .socket = -1, .reader.takes_fds = true };
}

/* Returns whether anything came. */
static bool listen_to(struct conversation *conversation, struct client *client)
{
	struct error error;
	struct frame frame;
	int r = client->socket < 0 ? 0 : frame_reader_fill(&client->reader, client->socket, &error);

	if (r < 0)
		hang_up(client);
	if (r <= 0)
		return false;

	while ((r = frame_reader_next(&client->reader, &frame, &error)) > 0)
		read_reply(conversation, &frame);
	REQUIRE_OK(r, &error);
	return true;
}

static void settle(struct conversation *conversation)
{
	for (bool busy = true; busy;) {
		busy = service_turn(&conversation->service);
		for (size_t i = 0; i < N_CLIENTS; i++)
			busy |= listen_to(conversation, &conversation->clients[i]);
	}
}

static void make_sockets(int ends[2])
{
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
}

/* A refusal comes as a reply. */
static void connect_client(struct conversation *conversation, size_t index)
{
	struct error error;
	int ends[2];

	make_sockets(ends);
	next_user = &users[index];
	conversation->clients[index].socket = ends[0];
	connection_new(&conversation->service.server->daemon.connections, ends[1], &error);
}

static int make_attachment(const Tcopy__Request *request, struct client *child)
{
	int ends[2];

	make_sockets(ends);
	if (request->kind_case == TCOPY__REQUEST__KIND_CLONE) {
		hang_up(child);
		child->socket = ends[0];
	} else {
		close(ends[0]);
	}
	return ends[1];
}

static void send_request(struct conversation *conversation, size_t index, const struct step *step)
{
	struct client *child = &conversation->clients[(index + 1) % N_CLIENTS];
	struct client *client = &conversation->clients[index];
	struct arena arena = { 0 };
	struct error error;
	Tcopy__Request *request = arena_decode(&arena, &tcopy__request__descriptor, step->bytes,
	                                       step->n_bytes, &error);

	if (request) {
		int fd = step->control & WITH_SOCKET ? make_attachment(request, child)
		                                     : FRAME_NO_FD;

		message_visit(&request->base, substitute, conversation);
		REQUIRE_OK(frame_writer_add(&client->writer, &request->base, fd, &error), &error);
		frame_writer_flush(&client->writer, client->socket, &error);
	} else {
		uint8_t header[8] = { (uint8_t)step->n_bytes, (uint8_t)(step->n_bytes >> 8) };

		send(client->socket, header, sizeof(header), 0);
		send(client->socket, step->bytes, step->n_bytes, 0);
	}
	arena_deinit(&arena);
}

/* The daemon reads rings and cursors, in which their members can write anything. */
static void scribble(const struct conversation *conversation, const struct step *step)
{
	if (step->n_bytes > 2)
		(void)!pwrite(conversation->export, step->bytes + 2, step->n_bytes - 2,
		              step->bytes[0] + 256 * step->bytes[1]);
}

static void take_step(struct conversation *conversation, const struct step *step)
{
	unsigned action = step->control & ACTION_BITS;
	size_t index = step->control & CLIENT_BITS;
	struct client *client = &conversation->clients[index];
	int *line = &conversation->lines[step->n_bytes > 0 ? step->bytes[0] % MAX_LINES : 0];

	if (client->socket < 0)
		connect_client(conversation, index);

	if (action == ACTION_RESTART)
		service_restart(&conversation->service);
	else if (action == ACTION_HANG_UP)
		hang_up(client);
	else if (action == ACTION_SCRIBBLE)
		scribble(conversation, step);
	else if (action == ACTION_WAKE)
		ring_line_wake(*line);
	else if (action == ACTION_CLOSE_LINE)
		replace_fd(line, -1);
	else if (action == ACTION_BYTES)
		send(client->socket, step->bytes, step->n_bytes, 0);
	else
		send_request(conversation, index, step);

	if (!(step->control & IN_A_HURRY))
		settle(conversation);
}

static void finish(struct conversation *conversation)
{
	const struct store *store = &conversation->service.server->daemon.store;

	for (size_t i = 0; i < N_CLIENTS; i++)
		hang_up(&conversation->clients[i]);
	for (size_t i = 0; i < MAX_LINES; i++)
		replace_fd(&conversation->lines[i], -1);
	replace_fd(&conversation->export, -1);
	while (service_turn(&conversation->service) || store->n_open_sessions > 0 ||
	       table_first(&store->channels.all))
		;
	for (const struct account *account = table_first(&store->accounts.table); account;
	     account = table_next(&account->link))
		REQUIRE(account->used[ALLOWANCE_HANDLES] == 0 &&
		        account->used[ALLOWANCE_WAITS] == 0 &&
		        account->used[ALLOWANCE_CHANNELS] == 0);
	service_deinit(&conversation->service);
}

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
	service_prepare();
	return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *input, size_t n_bytes, size_t max_bytes, unsigned seed)
{
	return steps_mutate(&tcopy__request__descriptor, input, n_bytes, max_bytes, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t n_bytes)
{
	struct conversation conversation = { .export = -1 };
	struct error error;
	struct step step;

	for (size_t i = 0; i < N_CLIENTS; i++)
		conversation.clients[i] = (struct client){ .socket = -1, .reader.takes_fds = true };
	for (size_t i = 0; i < MAX_LINES; i++)
		conversation.lines[i] = -1;
	service_init(&conversation.service);
	REQUIRE_OK(service_start(&conversation.service, &error), &error);
	while (step_take(&input, &n_bytes, &step))
		take_step(&conversation, &step);
	finish(&conversation);
	return 0;
}
