/* Transfers, from the name "m" to the name "copy" of one daemon, with memory for a transport. */
#include <stdlib.h>

#include "tests/service/rig.h"

#define N_PARTS 4
#define PIECE_BYTES (16 * MIB)

static const char *const keys[N_PARTS] = { "tiny", "small", "large", "last" };
static const int64_t counts[N_PARTS] = { 3, 1000, 9 << 20, 70000 };

struct pair {
	tcopy_transfer *source, *receiver;
	uint8_t marks[N_PARTS];
};

static void publish_model(void)
{
	tcopy_entry entries[N_PARTS + 1];

	for (size_t i = 0; i < N_PARTS; i++)
		entries[i] = (tcopy_entry){ keys[i], rig_count_on(rig.device, counts[i]) };
	entries[N_PARTS] = (tcopy_entry){ "view", rig_view(rig.client, entries[1].tensor, SHAPE(2),
		                                           LIST(7), 5) };
	ck_assert_ok(tcopy_publish(rig.client, "m", entries, N_PARTS + 1, NULL, NULL));
	ck_assert_ok(tcopy_delete_all(rig.client));
}

static tcopy_transfer_info describe(const tcopy_transfer *transfer)
{
	tcopy_transfer_info info = { .size = sizeof(info) };

	ck_assert_ok(tcopy_transfer_describe(transfer, &info));
	return info;
}

static tcopy_status try_accept(const void *description, size_t n_bytes, tcopy_transfer **receiver)
{
	tcopy_accept_options options = { .size = sizeof(options), .gpu = rig.device };

	return tcopy_transfer_accept(rig.client, "copy", description, n_bytes, &options, receiver);
}

static struct pair begin(void)
{
	tcopy_digest digests[N_PARTS];
	tcopy_transfer_info offer;
	struct pair pair;

	ck_assert_ok(tcopy_transfer_offer(rig.client, "m", &pair.source));
	offer = describe(pair.source);
	ck_assert_uint_eq(offer.n_parts, N_PARTS);
	ck_assert_ok(try_accept(offer.description, offer.description_bytes, &pair.receiver));
	ck_assert_str_eq(describe(pair.receiver).device, rig.device);
	ck_assert_ok(tcopy_transfer_digest(pair.source, describe(pair.receiver).doubts, digests));
	ck_assert_ok(tcopy_transfer_prepare(pair.receiver, digests, pair.marks));
	return pair;
}

static void end(struct pair pair)
{
	tcopy_transfer_free(pair.source);
	tcopy_transfer_free(pair.receiver);
}

/* Where it can, it goes straight from one's memory into the other's. Gives its size. */
static size_t move_piece(struct pair pair, size_t piece, bool may_go_straight)
{
	size_t n_bytes, n_expected;
	void *from, *to, *wire;

	ck_assert_ok(tcopy_transfer_locate(pair.source, piece, rig.device, &from, &n_bytes));
	ck_assert_ok(tcopy_transfer_locate(pair.receiver, piece, rig.device, &to, &n_expected));
	ck_assert(n_bytes == n_expected && n_bytes <= PIECE_BYTES && !from == !to);
	ck_assert(from || n_bytes < MIB);

	wire = malloc(n_bytes);
	if (from && may_go_straight) {
		rig_peek(from, wire, n_bytes);
		rig_poke(to, wire, n_bytes);
	} else {
		ck_assert_ok(tcopy_transfer_stage(pair.source, piece, "cpu", wire));
		ck_assert_ok(tcopy_transfer_stage(pair.receiver, piece, "cpu", wire));
	}
	free(wire);
	return n_bytes;
}

/* Gives the bytes that have moved. */
static size_t transfer(bool may_go_straight, uint64_t *version)
{
	size_t n_pieces, n_expected, n_bytes = 0;
	struct pair pair = begin();

	if (may_go_straight)
		ck_assert_ok(tcopy_transfer_assemble(pair.receiver));
	ck_assert_ok(tcopy_transfer_cut(pair.source, pair.marks, PIECE_BYTES, &n_pieces));
	ck_assert_ok(tcopy_transfer_cut(pair.receiver, pair.marks, PIECE_BYTES, &n_expected));
	ck_assert_uint_eq(n_pieces, n_expected);
	for (size_t i = 0; i < n_pieces; i++)
		n_bytes += move_piece(pair, i, may_go_straight);
	ck_assert_ok(tcopy_transfer_publish(pair.receiver, version));
	end(pair);
	return n_bytes;
}

static tcopy_tensor find_copy(const char *key, tcopy_bundle **bundle)
{
	tcopy_open_options options = { .size = sizeof(options), .writable = true };
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_open(rig.client, "copy", &options, bundle));
	ck_assert_ok(tcopy_bundle_find(*bundle, key, &tensor));
	return tensor;
}

static void check_copy(void)
{
	tcopy_bundle *bundle;

	for (size_t i = 0; i < N_PARTS; i++) {
		float *values = calloc(counts[i], sizeof(float));
		int64_t n_right = 0;

		rig_read(rig.client, find_copy(keys[i], &bundle), values);
		while (n_right < counts[i] && values[n_right] == (float)n_right)
			n_right++;
		ck_assert_int_eq(n_right, counts[i]);
		tcopy_bundle_close(bundle);
		free(values);
	}
	ck_assert_floats(find_copy("view", &bundle), 5, 12);
	tcopy_bundle_close(bundle);
}

static void delete_names(void)
{
	ck_assert_ok(tcopy_unpublish(rig.client, "m"));
	tcopy_unpublish(rig.client, "copy");
}

TEST_LOOP(a_transfer_brings_all_and_then_only_what_differs, 2)
{
	uint64_t first, second;
	tcopy_bundle *bundle;

	publish_model();
	ck_assert_uint_gt(transfer(_i, &first), 36 * MIB);
	check_copy();
	ck_assert_uint_eq(transfer(_i, &second), 0);
	ck_assert_uint_eq(second, first);

	rig_write(rig.client, rig_view(rig.client, find_copy("last", &bundle), SHAPE(1), NULL, 999),
	          (float[]){ -1 });
	tcopy_bundle_close(bundle);
	ck_assert_uint_eq(transfer(_i, &second), 70000 * sizeof(float));
	ck_assert_uint_eq(second, first + 1);
	check_copy();
	delete_names();
}

TEST(steps_out_of_order_and_wrong_marks_are_refused)
{
	uint8_t joined[N_PARTS] = { 1, 1, 1, 1 }, fewer[N_PARTS] = { 2, 2, 2, 0 };
	tcopy_digest digests[N_PARTS];
	struct pair pair;
	size_t count;
	void *data;

	publish_model();
	pair = begin();
	ck_assert_refused(tcopy_transfer_publish(pair.receiver, NULL), TCOPY_ERROR_INVALID_ARGUMENT,
	                  "not the transfer's next step");
	ck_assert_refused(tcopy_transfer_prepare(pair.source, digests, fewer),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "not the transfer's next step");
	ck_assert_refused(tcopy_transfer_cut(pair.source, joined, PIECE_BYTES, &count),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "does not suit part 0");
	ck_assert_refused(tcopy_transfer_cut(pair.receiver, fewer, PIECE_BYTES, &count),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "wants other parts");
	ck_assert_refused(tcopy_transfer_locate(pair.source, 0, NULL, &data, &count),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "no piece 0");
	end(pair);
	ck_assert_soon(rig_status("storages") == N_PARTS);
	ck_assert_int_eq(rig_status("names"), 1);
	delete_names();
}

/* A changed shape or key is only another version, so some get as far as their memory. */
HOST_TEST(a_description_that_is_damaged_at_any_byte_does_no_harm)
{
	tcopy_digest digests[N_PARTS] = { 0 };
	tcopy_transfer *source, *receiver;
	tcopy_transfer_info offer;
	uint8_t *bytes, marks[N_PARTS];

	rig_restart(ARGUMENTS("--memory-limit", "cpu=256M"));
	publish_model();
	transfer(true, NULL);
	ck_assert_ok(tcopy_transfer_offer(rig.client, "m", &source));
	offer = describe(source);
	bytes = memcpy(malloc(offer.description_bytes), offer.description, offer.description_bytes);

	for (size_t i = 0; i < offer.description_bytes; i++) {
		ck_assert_int_eq(try_accept(bytes, i, &receiver), TCOPY_ERROR_INVALID_ARGUMENT);
		bytes[i] ^= 1 << i % 7;
		if (try_accept(bytes, offer.description_bytes, &receiver) == TCOPY_OK) {
			if (i % 8 == 0)
				tcopy_transfer_prepare(receiver, digests, marks);
			tcopy_transfer_free(receiver);
		}
		bytes[i] ^= 1 << i % 7;
	}
	free(bytes);
	tcopy_transfer_free(source);
	check_copy();
	ck_assert_soon(rig_status("storages") == 2 * (int64_t)N_PARTS);
	delete_names();
}
