/* The daemon, spoken to without the library. */
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "src/device/backend.h"
#include "tests/service/raw.h"
#include "tests/service/rig.h"
#include "tests/support/random.h"

static struct error error;

static void raw_send_create(int64_t n_bytes, int dtype)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Create create = TCOPY__CREATE__INIT;
	Tcopy__Create__Item item = TCOPY__CREATE__ITEM__INIT;
	Tcopy__Create__Item *items[] = { &item };
	Tcopy__Layout layout = TCOPY__LAYOUT__INIT;
	struct device_name device;

	ck_assert_done(device_name_parse(rig.device, &device, &error), error);
	layout.dtype = dtype;
	layout.n_shape = 1;
	layout.shape = &n_bytes;
	item.layout = &layout;
	create.items = items;
	create.n_items = 1;
	create.device = wire_from_device_id(&device.id);
	WIRE_SET_REQUEST(&request, CREATE, create, &create);
	raw_send(&request);
}

static uint64_t raw_create(int64_t n_bytes)
{
	raw_send_create(n_bytes, DTYPE_UINT8);
	return raw_receive()->tensors->tensors[0]->handle;
}

static void raw_send_copy(uint64_t to, uint64_t from, const struct layout *view)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Copy copy = TCOPY__COPY__INIT;
	Tcopy__Layout layout;
	Tcopy__Layout *views[] = { &layout };

	if (view) {
		layout = wire_from_layout(view);
		copy.destination_views = copy.source_views = views;
		copy.n_destination_views = copy.n_source_views = 1;
	}
	copy.destinations = &to;
	copy.sources = &from;
	copy.n_destinations = copy.n_sources = 1;
	WIRE_SET_REQUEST(&request, COPY, copy, &copy);
	raw_send(&request);
}

static void raw_send_delete(uint64_t *handles, size_t n_handles)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Delete delete = TCOPY__DELETE__INIT;

	delete.n_handles = n_handles;
	delete.handles = handles;
	WIRE_SET_REQUEST(&request, DELETE, delete_, &delete);
	raw_send(&request);
}

HOST_TEST(a_malformed_frame_is_named_and_ends_only_its_connection)
{
	static const struct {
		const char *bytes;
		size_t n_bytes;
		enum error_code code;
		const char *cause;
	} cases[] = {
		{ "\x01\0\x10\0\0\0\0\0", 8, ERROR_LIMIT,
		  "1048577 bytes, but the limit is 1048576" },
		{ "GET / HTTP/1.1\r\n\r\n", 18, ERROR_LIMIT, "malformed frame" },
		{ "\x02\0\0\0\0\0\0\0\xff\xff", 10, ERROR_INVALID_ARGUMENT,
		  "2 bytes are not a tcopy.Request" },
		{ "\0\0\0\0\x05\0\0\0", 8, ERROR_INVALID_ARGUMENT, "5 descriptors" },
		{ "\x02\0\0\0\0\0\0\0\x1a\0", 10, ERROR_INVALID_ARGUMENT, "request id 0" },
	};

	rig_restart(ARGUMENTS("--log-level", "error"));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		raw_connect(true);
		raw_create(100);
		ck_assert_int_eq(write(raw.fd, cases[i].bytes, cases[i].n_bytes), cases[i].n_bytes);
		raw_expect_error(cases[i].code, cases[i].cause);
		ck_assert_ptr_null(raw_receive());
		ck_assert_int_eq(rig_bytes_used(), 0);
	}

	raw_connect(false);
	raw_send_create(1, DTYPE_UINT8);
	raw_expect_error(ERROR_INVALID_ARGUMENT, "must be a Hello");
	raw_close();
}

TEST(a_bad_request_is_refused_and_the_connection_goes_on)
{
	uint64_t theirs = rig_create(rig.client, TCOPY_UINT8, SHAPE(10)).id;
	Tcopy__Request unknown = TCOPY__REQUEST__INIT;
	uint64_t mine;

	raw_connect(true);
	mine = raw_create(10);
	raw_send(&unknown);
	raw_expect_error(ERROR_UNSUPPORTED, "no kind that tcopyd");
	raw_send_create(1, 1000);
	raw_expect_error(ERROR_INVALID_ARGUMENT, "dtype number 1000");
	raw_send_create(INT64_MAX, DTYPE_FLOAT64);
	raw_expect_error(ERROR_INVALID_ARGUMENT, "overflows");
	raw_send_copy(theirs, mine, NULL);
	raw_expect_error(ERROR_NOT_FOUND, "another connection");
	raw_send_copy(mine, mine,
	              &(struct layout){
			      .dtype = DTYPE_UINT8, .rank = 1, .shape = { 2 }, .strides = { -1 } });
	raw_expect_error(ERROR_INVALID_ARGUMENT, "bytes -1 to 1 of a storage of 10");

	raw_send_delete((uint64_t[]){ mine, theirs }, 2);
	raw_expect_error(ERROR_NOT_FOUND, "another connection");
	ck_assert_int_eq(rig_bytes_used(), 20);
	raw_send_delete(&mine, 1);
	ck_assert_int_eq(raw_receive()->kind_case, TCOPY__REPLY__KIND__NOT_SET);
	raw_send_delete(&mine, 1);
	raw_expect_error(ERROR_NOT_FOUND, "deleted");
	raw_close();
}

static void raw_send_values(size_t n_items, int64_t n_bytes, size_t n_values)
{
	static Tcopy__Create__Item *items[WIRE_BATCH_ENTRIES + 1];
	static uint8_t values[2 * KIB];
	Tcopy__Create__Item item = TCOPY__CREATE__ITEM__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Create create = TCOPY__CREATE__INIT;
	struct layout layout = {
		.dtype = DTYPE_UINT8, .rank = 1, .shape = { n_bytes }, .strides = { 1 }
	};
	Tcopy__Layout message = wire_from_layout(&layout);
	struct device_name device;

	ck_assert_done(device_name_parse(rig.device, &device, &error), error);
	item.layout = &message;
	item.values = (ProtobufCBinaryData){ n_values, values };
	for (size_t i = 0; i < n_items; i++)
		items[i] = &item;
	create.items = items;
	create.n_items = n_items;
	/* The host may be spelled out too. */
	create.device = (ProtobufCBinaryData){ sizeof(device.id.bytes), device.id.bytes };
	WIRE_SET_REQUEST(&request, CREATE, create, &create);
	raw_send(&request);
}

TEST(a_create_past_its_limits_makes_nothing)
{
	raw_connect(true);
	raw_send_values(1025, 1, 0);
	raw_expect_error(ERROR_LIMIT, "1025 entries, but the limit is 1024");
	raw_send_values(0, 1, 0);
	raw_expect_error(ERROR_INVALID_ARGUMENT, "at least one");
	raw_send_values(2, INT64_C(1) << 60, 0);
	raw_expect_error(ERROR_INVALID_ARGUMENT, "together overflow");
	raw_send_values(1, 4, 8);
	raw_expect_error(ERROR_INVALID_ARGUMENT, "8 bytes of values for uint8[4]");
	if (!rig.on_gpu) {
		raw_send_values(1, 4, 4);
		raw_expect_error(ERROR_INVALID_ARGUMENT, "must fill a GPU tensor");
	}
	raw_send_values(1, 1025, 1025);
	raw_expect_error(ERROR_INVALID_ARGUMENT, "1025 bytes of values");
	raw_send_values(65, 1024, 1024);
	raw_expect_error(ERROR_INVALID_ARGUMENT, "total at most 65536");
	ck_assert_int_eq(rig_bytes_reserved(), 0);

	raw_send_values(1024, 3, 0);
	ck_assert_uint_eq(raw_receive()->tensors->n_tensors, 1024);
	ck_assert_int_eq(rig_bytes_used(), 3 * 1024);
	raw_close();
}

CUDA_TEST(an_adoption_that_does_not_add_up_is_refused)
{
	struct layout layout = {
		.dtype = DTYPE_INT32, .rank = 1, .shape = { 4 }, .strides = { 1 }
	};
	struct memory_export export = { .sharing = SHARING_IPC, .n_bytes = 32 };
	Tcopy__Export allocation = wire_from_export(&export);
	Tcopy__Layout message = wire_from_layout(&layout);
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Adopt adopt = TCOPY__ADOPT__INIT;
	static const struct {
		uint64_t offset;
		enum error_code code;
		const char *cause;
	} cases[] = {
		{ UINT64_MAX - 3, ERROR_INVALID_ARGUMENT, "inside its allocation" },
		{ 20, ERROR_INVALID_ARGUMENT, "out of bounds" },
		{ 2, ERROR_INVALID_ARGUMENT, "not aligned" },
		{ 16, ERROR_DEVICE, "cannot open the memory to adopt" },
	};
	struct device_name device;

	ck_assert_done(device_name_parse(rig.device, &device, &error), error);
	adopt.layout = &message;
	adopt.allocation = &allocation;
	adopt.device = wire_from_device_id(&device.id);
	WIRE_SET_REQUEST(&request, ADOPT, adopt, &adopt);
	raw_connect(true);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		adopt.offset = cases[i].offset;
		raw_send(&request);
		raw_expect_error(cases[i].code, cases[i].cause);
	}
	ck_assert_int_eq(rig_device_status("cuda:0", "segments"), 0);
	raw_close();
}

TEST(copies_on_one_storage_keep_their_order_and_their_deleted_tensors)
{
	struct layout one_byte = { .dtype = DTYPE_UINT8 };
	uint64_t tensors[3];
	uint64_t first_id;

	raw_connect(true);
	for (size_t i = 0; i < 3; i++)
		tensors[i] = raw_create(100 * MIB);

	/* The large copy takes several turns, between which a free small one would run. */
	raw_send_copy(tensors[1], tensors[0], NULL);
	first_id = raw.last_id;
	raw_send_copy(tensors[2], tensors[1], &one_byte);
	raw_send_copy(tensors[0], tensors[2], &one_byte);
	raw_send_delete(tensors, 3);
	for (uint64_t next = first_id, i = 0; i < 4; i++) {
		const Tcopy__Reply *reply = raw_receive();

		ck_assert_int_eq(reply->kind_case, TCOPY__REPLY__KIND__NOT_SET);
		if (reply->id != raw.last_id)
			ck_assert_uint_eq(reply->id, next++);
	}
	ck_assert_int_eq(rig_bytes_used(), 0);
	raw_close();
}

HOST_TEST(a_copy_whose_lists_do_not_pair_up_is_refused)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	uint64_t handles[2];
	Tcopy__Copy copy = wire_from_pairs(handles, handles, 2);

	raw_connect(true);
	handles[0] = handles[1] = raw_create(16);
	copy.n_sources = 1;
	WIRE_SET_REQUEST(&request, COPY, copy, &copy);
	raw_send(&request);
	ck_assert_int_eq(raw_receive()->error->code, TCOPY__ERROR__CODE__INVALID_ARGUMENT);
	raw_close();
}

HOST_TEST(a_release_cancels_its_watch_and_an_id_serves_one_wait)
{
	Tcopy__Release release = TCOPY__RELEASE__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Watch watch = TCOPY__WATCH__INIT;

	raw_connect(true);
	WIRE_SET_REQUEST(&request, WATCH, watch, &watch);
	raw_send(&request);
	raw_expect_error(ERROR_INVALID_ARGUMENT, "name");

	watch.name = wire_from_string("model");
	raw_send(&request);
	release.request = raw.last_id--;
	raw_send(&request);
	raw_expect_error(ERROR_INVALID_ARGUMENT, "is in use");

	WIRE_SET_REQUEST(&request, RELEASE, release, &release);
	raw_send(&request);
	raw_expect_error(ERROR_CANCELLED, "called off");
	ck_assert_uint_eq(raw_receive()->id, raw.last_id);
	raw_close();
}

/* Many at a time, which the library cannot do. */
static void raw_make_tokens(int n_tokens)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Share share = TCOPY__SHARE__INIT;

	share.handle = raw_create(1);
	WIRE_SET_REQUEST(&request, SHARE, share, &share);
	for (; n_tokens > 0; n_tokens -= 100) {
		raw_send_many(&request, MIN(n_tokens, 100));
		for (int i = 0; i < MIN(n_tokens, 100); i++)
			if (raw_receive()->kind_case != TCOPY__REPLY__KIND_TOKEN)
				ck_abort_msg("refused with %d tokens to go", n_tokens - i);
	}
}

HOST_TEST(at_the_limit_on_tokens_the_one_attached_first_makes_room)
{
	tcopy_tensor tensor = rig_count_on(rig.device, 1);
	char tokens[3][TCOPY_TOKEN_SIZE];
	tcopy_tensor taken;

	for (int i = 0; i < 2; i++) {
		ck_assert_ok(tcopy_share(rig.client, tensor, NULL, tokens[i]));
		ck_assert_ok(tcopy_attach(rig.client, tokens[i], &taken));
	}
	raw_connect(true);
	raw_make_tokens(250000 - 2);
	raw_close();

	ck_assert_ok(tcopy_share(rig.client, tensor, NULL, tokens[2]));
	ck_assert_refused(tcopy_attach(rig.client, tokens[0], &taken), TCOPY_ERROR_NOT_FOUND,
	                  "unknown token");
	ck_assert_ok(tcopy_attach(rig.client, tokens[1], &taken));
	ck_assert_ok(tcopy_share(rig.client, tensor, NULL, tokens[0]));
	ck_assert_refused(tcopy_share(rig.client, tensor, NULL, tokens[1]), TCOPY_ERROR_LIMIT,
	                  "250000 tokens that nobody has attached");
	ck_assert_ok(tcopy_revoke(rig.client, tokens[2]));
	ck_assert_ok(tcopy_share(rig.client, tensor, NULL, tokens[2]));
	rig_restart(NULL);
}

HOST_TEST(a_client_that_dies_with_more_copies_than_may_run_at_once_is_released)
{
	uint64_t tensors[2];

	raw_connect(true);
	for (size_t i = 0; i < 2; i++)
		tensors[i] = raw_create(4 * MIB);
	shutdown(raw.fd, SHUT_RD);
	raw_send_delete(NULL, 0);
	for (int i = 0; i < 1500; i++) {
		poll(&(struct pollfd){ raw.fd, POLLOUT, 0 }, 1, -1);
		raw_send_copy(tensors[0], tensors[1], NULL);
	}
	raw_close();
	ck_assert_soon(rig_status("clients") == 1);
}

HOST_TEST(half_a_frame_and_a_client_that_never_reads_hold_nobody_up)
{
	static const char status_request[] = "\x05\0\0\0\0\0\0\0\x08\x01\x82\x01\0";
	int half;

	raw_connect(true);
	ck_assert_int_eq(write(raw.fd, status_request, 10), 10);
	half = dup(raw.fd);

	/* The daemon stops reading once its queue is full, so in the end this socket stays full. */
	raw_connect(true);
	do {
		while (send(raw.fd, status_request, 13, MSG_DONTWAIT) == 13)
			;
		ck_assert_int_eq(rig_status("clients"), 3);
	} while (poll(&(struct pollfd){ raw.fd, POLLOUT, 0 }, 1, 200) > 0);

	rig_create(rig.client, TCOPY_UINT8, SHAPE(1));
	ck_assert_int_eq(raw_receive()->kind_case, TCOPY__REPLY__KIND_STATUS);
	close(half);
	raw_close();
}

HOST_TEST(damaged_requests_never_harm_the_daemon)
{
	/* A Create of uint8[2,3] with strides [3,1]. */
	static const uint8_t create[] = { 18, 0,    0,  0, 0, 0,    0, 0, 8, 1,    0x1a, 14, 0x0a,
		                          12, 0x0a, 10, 8, 2, 0x12, 2, 2, 3, 0x1a, 2,    3,  1 };
	struct random random = { 3 };
	int n_accepted = 0;

	rig_restart(ARGUMENTS("--log-level", "error", "--memory-limit", "cpu=64M"));
	for (int round = 0; round < 2000; round++) {
		uint8_t bytes[sizeof(create)];
		const Tcopy__Reply *reply;

		memcpy(bytes, create, sizeof(bytes));
		for (int64_t n = random_between(&random, 1, 3); n > 0; n--)
			bytes[random_between(&random, 10, sizeof(bytes) - 1)] =
				(uint8_t)random_between(&random, 0, n == 1 ? 130 : 255);
		raw_connect(true);
		ck_assert_int_eq(write(raw.fd, bytes, sizeof(bytes)), sizeof(bytes));
		shutdown(raw.fd, SHUT_WR);
		while ((reply = raw_receive()))
			n_accepted += reply->kind_case == TCOPY__REPLY__KIND_TENSORS;
	}
	ck_assert_int_gt(n_accepted, 0);
	raw_close();
}
