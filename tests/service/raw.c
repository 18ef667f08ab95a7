#include "tests/service/raw.h"

#include <poll.h>

#include "proto/address.h"
#include "tests/service/rig.h"

struct raw raw = { .fd = -1 };
static struct error error;

void raw_send_many(Tcopy__Request *request, int n_times)
{
	struct frame_writer writer = { 0 };
	int r = 0;

	for (int i = 0; i < n_times && r == 0; i++) {
		request->id = ++raw.last_id;
		r = frame_writer_add(&writer, &request->base, FRAME_NO_FD, &error);
	}
	ck_assert_done(r, error);
	ck_assert_done(frame_writer_flush(&writer, raw.fd, &error), error);
	ck_assert_uint_eq(writer.n_bytes, 0);
}

void raw_send(Tcopy__Request *request)
{
	raw_send_many(request, 1);
}

const Tcopy__Reply *raw_receive(void)
{
	struct frame frame;

	while (frame_reader_next(&raw.reader, &frame, &error) == 0) {
		poll(&(struct pollfd){ raw.fd, POLLIN, 0 }, 1, -1);
		if (frame_reader_fill(&raw.reader, raw.fd, &error) < 0)
			return NULL;
	}
	raw.received_fd = frame.fd;
	arena_deinit(&raw.arena);
	return arena_decode(&raw.arena, &tcopy__reply__descriptor, frame.bytes, frame.n_bytes,
	                    &error);
}

void raw_expect_error(enum error_code code, const char *part)
{
	const Tcopy__Reply *reply = raw_receive();

	ck_assert(reply && reply->kind_case == TCOPY__REPLY__KIND_ERROR);
	wire_to_error(reply->error, &error);
	ck_assert_contains(error.message, part);
	ck_assert_int_eq(error.code, code);
}

void raw_connect(bool greet)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Hello hello = TCOPY__HELLO__INIT;
	struct address address;

	if (raw.fd >= 0)
		close(raw.fd);
	frame_reader_deinit(&raw.reader);
	raw.reader.takes_fds = true;
	ck_assert_done(address_choose(NULL, &address, &error), error);
	raw.fd = address_connect(&address, 0);
	ck_assert_int_ge(raw.fd, 0);
	if (!greet)
		return;

	hello.version = 99;
	WIRE_SET_REQUEST(&request, HELLO, hello, &hello);
	raw_send(&request);
	ck_assert_uint_eq(raw_receive()->welcome->version, PROTOCOL_VERSION);
}

void raw_close(void)
{
	close(raw.fd);
	frame_reader_deinit(&raw.reader);
	arena_deinit(&raw.arena);
}

void raw_ask_for_memory(const char *name, int n_times)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Open open = TCOPY__OPEN__INIT;
	Tcopy__Take take = TCOPY__TAKE__INIT;
	Tcopy__Map map = TCOPY__MAP__INIT;
	const Tcopy__Reply *reply;

	open.name = wire_from_string(name);
	WIRE_SET_REQUEST(&request, OPEN, open, &open);
	raw_send(&request);
	reply = raw_receive();
	ck_assert(reply && reply->kind_case == TCOPY__REPLY__KIND_BUNDLE);

	take.bundle = reply->bundle->handle;
	take.count = 1;
	take.first_handle = map.handle = (UINT64_C(1) << 63) + raw.last_id;
	WIRE_SET_REQUEST(&request, TAKE, take, &take);
	raw_send(&request);
	ck_assert_int_eq(raw_receive()->kind_case, TCOPY__REPLY__KIND_TENSORS);

	WIRE_SET_REQUEST(&request, MAP, map, &map);
	raw_send_many(&request, n_times);
}
