/* The public calls: the steps of a transfer, which must come in order. */
#include <jansson.h>
#include <stdlib.h>

#include "client/api/api.h"
#include "client/api/publish.h"
#include "client/copy/settle.h"
#include "client/memory/devices.h"
#include "client/objects/name.h"
#include "client/transfer/arrival.h"
#include "client/transfer/cuts.h"
#include "client/transfer/digests.h"

enum step {
	STEP_OFFERED = 1 << 0, /* a source's only one */
	STEP_ACCEPTED = 1 << 1,
	STEP_PREPARED = 1 << 2,
	STEP_CUT = 1 << 3,
	STEP_OVER = 1 << 4,
};

struct tcopy_transfer {
	tcopy_client *client;
	_Atomic enum step step;
	struct offer offer;
	struct cuts cuts;
	tcopy_bundle *offered;

	/* A receiver's. */
	char *name;
	char *source; /* as the name will remember it */
	struct destination destination;
	tcopy_publish_options policy;
	struct stock stock;
	struct arrival arrival;
	uint64_t same_version; /* that it has, if that is all that a publish would make */
};

static int check_step(const tcopy_transfer *transfer, unsigned steps, struct error *error)
{
	if (api_require(transfer, error) < 0)
		return -1;
	if (transfer->step & steps)
		return 0;
	return error_set(error, ERROR_INVALID_ARGUMENT, "that is not the transfer's next step");
}

static struct parts *moving_parts(tcopy_transfer *transfer)
{
	return transfer->offered ? &transfer->offer.parts : &transfer->arrival.parts;
}

/* The first that the source uses, or else the host. */
static struct device_id find_gpu(const struct offer *offer)
{
	struct device_id id = { 0 };

	for (size_t i = 0; i < offer->manifest.header.n_segments && device_id_is_host(&id); i++)
		memcpy(id.bytes, manifest_segments(&offer->manifest)[i].device, sizeof(id.bytes));
	return id;
}

static int transfer_new(tcopy_client *client, const char *name, enum step step,
                        tcopy_transfer **transferp, struct error *error)
{
	if (api_require(client, error) < 0 || api_check_name(name, error) < 0)
		return -1;

	*transferp = calloc(1, sizeof(**transferp));
	if (!*transferp)
		return error_no_memory(error);
	(*transferp)->client = client_ref(client);
	(*transferp)->step = step;
	return 0;
}

void tcopy_transfer_free(tcopy_transfer *transfer)
{
	if (!transfer)
		return;

	cuts_deinit(&transfer->cuts);
	arrival_deinit(&transfer->arrival);
	stock_deinit(&transfer->stock);
	offer_deinit(&transfer->offer);
	tcopy_bundle_close(transfer->offered);
	client_unref(transfer->client);
	free(transfer->name);
	free(transfer->source);
	free(transfer);
}

tcopy_status tcopy_transfer_offer(tcopy_client *client, const char *name, tcopy_transfer **transfer)
{
	tcopy_transfer *made = NULL;
	struct error error;

	if (api_require(transfer, &error) < 0 ||
	    transfer_new(client, name, STEP_OFFERED, &made, &error) < 0 ||
	    api_check(tcopy_open(client, name, NULL, &made->offered), &error) < 0 ||
	    settle_bundle(made->offered, &error) < 0 ||
	    offer_make(&made->offer, made->offered, &error) < 0) {
		tcopy_transfer_free(made);
		return api_return(-1, &error);
	}
	*transfer = made;
	return TCOPY_OK;
}

static int choose_destination(tcopy_transfer *transfer, const tcopy_accept_options *options,
                              struct error *error)
{
	struct destination *destination = &transfer->destination;
	struct device_id gpu = find_gpu(&transfer->offer);

	destination->mode = options->mode ? (unsigned)options->mode : 0600;
	if (devices_resolve(transfer->client, options->device, &destination->for_host, error) < 0)
		return -1;

	destination->for_gpus = destination->for_host;
	if (options->device || device_id_is_host(&gpu) ||
	    devices_resolve(transfer->client, options->gpu ? options->gpu : "cuda",
	                    &destination->for_gpus, error) == 0)
		return 0;
	return error_prefix(error, "the source has it on a GPU, and no other device was chosen");
}

static int describe_source(tcopy_transfer *transfer, const char *name, struct error *error)
{
	const struct offer_header *header = &transfer->offer.header;
	json_t *source = json_pack("{s:s%, s:I}", "machine", header->machine,
	                           text_valid_length(header->machine, strlen(header->machine)),
	                           "version", (json_int_t)header->version);

	transfer->source = json_dumps(source, JSON_COMPACT);
	transfer->name = strdup(name);
	json_decref(source);
	return transfer->source && transfer->name ? 0 : error_no_memory(error);
}

static int accept_offer(tcopy_transfer *transfer, const char *name, const void *description,
                        size_t n_bytes, const tcopy_accept_options *given, struct error *error)
{
	tcopy_accept_options options;

	if (api_require(description, error) < 0 || api_read_struct(&options, given, error) < 0)
		return -1;

	transfer->policy.evict = options.evict;
	transfer->policy.persistent = options.persistent;
	if (publish_try(transfer->client, name, &transfer->policy, error) < 0 ||
	    offer_read(&transfer->offer, description, n_bytes, error) < 0 ||
	    describe_source(transfer, name, error) < 0 ||
	    choose_destination(transfer, &options, error) < 0)
		return -1;
	return stock_init(&transfer->stock, transfer->client, name, &transfer->offer,
	                  &transfer->destination, error);
}

tcopy_status tcopy_transfer_accept(tcopy_client *client, const char *name, const void *description,
                                   size_t n_bytes, const tcopy_accept_options *options,
                                   tcopy_transfer **transfer)
{
	tcopy_transfer *made = NULL;
	struct error error;

	if (api_require(transfer, &error) < 0 ||
	    transfer_new(client, name, STEP_ACCEPTED, &made, &error) < 0 ||
	    accept_offer(made, name, description, n_bytes, options, &error) < 0) {
		tcopy_transfer_free(made);
		return api_return(-1, &error);
	}
	*transfer = made;
	return TCOPY_OK;
}

tcopy_status tcopy_transfer_describe(const tcopy_transfer *transfer, tcopy_transfer_info *info)
{
	tcopy_transfer_info full;
	struct device_id device;
	struct error error;

	if (api_require(transfer, &error) < 0 || api_require(info, &error) < 0)
		return api_return(-1, &error);

	device = find_gpu(&transfer->offer);
	if (!transfer->offered)
		device = device_id_is_host(&device) ? transfer->destination.for_host
		                                    : transfer->destination.for_gpus;
	full = (tcopy_transfer_info){ .version = transfer->offered ? transfer->offered->version : 0,
		                      .n_parts = transfer->offer.parts.count,
		                      .description = transfer->offer.description,
		                      .description_bytes = transfer->offer.description_bytes,
		                      .doubts = transfer->stock.is_alike };
	memccpy(full.device, device_id_text(&device).chars, 0, sizeof(full.device) - 1);
	return api_return(api_write_struct(info, &full, &error), &error);
}

tcopy_status tcopy_transfer_digest(tcopy_transfer *transfer, const uint8_t *doubts,
                                   tcopy_digest *digests)
{
	struct error error;
	int r = check_step(transfer, STEP_OFFERED | STEP_ACCEPTED, &error);

	if (r == 0 && !transfer->offered)
		r = stock_digest(&transfer->stock, &transfer->offer, &error);
	else if (r < 0 || api_require(doubts, &error) < 0 || api_require(digests, &error) < 0)
		r = -1;
	else
		r = parts_digest(&transfer->offer.parts, doubts, transfer->offer.header.seed,
		                 digests, &error);
	return api_return(r, &error);
}

static int find_same_version(tcopy_transfer *transfer, struct error *error)
{
	struct exchange exchange = { 0 };
	const Tcopy__Names__Name *row;
	int r;

	if (!stock_is_whole(&transfer->stock, &transfer->offer))
		return 0;

	r = name_look_up(transfer->client, transfer->name, &exchange, &row, error);
	if (r == 0 && row && row->edition == transfer->stock.bundle->version_id &&
	    row->evict == transfer->policy.evict &&
	    !row->persistent == !transfer->policy.persistent &&
	    row->source.len == strlen(transfer->source) &&
	    memcmp(row->source.data, transfer->source, row->source.len) == 0)
		transfer->same_version = row->version;
	exchange_deinit(&transfer->client->link, &exchange);
	return r;
}

static bool is_wanted(const tcopy_transfer *transfer, size_t part)
{
	return !transfer->stock.is_alike[part] && transfer->offer.parts.items[part].n_bytes > 0;
}

static enum mark choose_mark(const tcopy_transfer *transfer, size_t i)
{
	const struct part *here = transfer->arrival.parts.items;
	const struct part *there = transfer->offer.parts.items;

	if (!is_wanted(transfer, i))
		return MARK_SKIP;
	return i > 0 && is_wanted(transfer, i - 1) && part_follows(&here[i], &here[i - 1]) &&
	                       part_follows(&there[i], &there[i - 1])
	               ? MARK_FOLLOW
	               : MARK_START;
}

tcopy_status tcopy_transfer_prepare(tcopy_transfer *transfer, const tcopy_digest *digests,
                                    uint8_t *marks)
{
	struct error error;

	if (check_step(transfer, STEP_ACCEPTED, &error) < 0 || api_require(digests, &error) < 0 ||
	    api_require(marks, &error) < 0)
		return api_return(-1, &error);

	transfer->step = STEP_OVER;
	if (stock_compare(&transfer->stock, &transfer->offer, digests, &error) < 0 ||
	    find_same_version(transfer, &error) < 0)
		return api_return(-1, &error);
	if (!transfer->same_version &&
	    (stock_reopen(&transfer->stock, &error) < 0 ||
	     arrival_init(&transfer->arrival, transfer->client, &transfer->offer, &transfer->stock,
	                  &transfer->destination, &error) < 0))
		return api_return(-1, &error);

	transfer->step = STEP_CUT;
	for (size_t i = 0; i < transfer->offer.parts.count; i++)
		if ((marks[i] = choose_mark(transfer, i)) != MARK_SKIP)
			transfer->step = STEP_PREPARED;
	return TCOPY_OK;
}

static int check_wants(const tcopy_transfer *transfer, const uint8_t *marks, struct error *error)
{
	for (size_t i = 0; !transfer->offered && i < transfer->offer.parts.count; i++)
		if ((marks[i] != MARK_SKIP) != is_wanted(transfer, i))
			return error_set(error, ERROR_INVALID_ARGUMENT,
			                 "the marks are of a machine that wants other parts");
	return 0;
}

tcopy_status tcopy_transfer_cut(tcopy_transfer *transfer, const uint8_t *marks,
                                size_t max_piece_bytes, size_t *n_pieces)
{
	struct cuts cuts = { .max_piece_bytes = MIN(MAX(max_piece_bytes, CUTS_GATHERED_BYTES),
		                                    GIB) /
		                                PART_ALIGNMENT * PART_ALIGNMENT };
	struct error error;

	if (check_step(transfer, STEP_OFFERED | STEP_PREPARED | STEP_CUT, &error) < 0 ||
	    api_require(marks, &error) < 0 || api_require(n_pieces, &error) < 0 ||
	    check_wants(transfer, marks, &error) < 0 ||
	    cuts_init(&cuts, moving_parts(transfer), marks, &error) < 0) {
		cuts_deinit(&cuts);
		return api_return(-1, &error);
	}

	cuts_deinit(&transfer->cuts);
	transfer->cuts = cuts;
	transfer->step = transfer->offered ? STEP_OFFERED : STEP_CUT;
	*n_pieces = cuts_count(&cuts);
	return TCOPY_OK;
}

static int find_piece(tcopy_transfer *transfer, size_t index, const char *name,
                      struct device **device, struct error *error)
{
	struct device_id id;

	if (check_step(transfer, STEP_OFFERED | STEP_CUT, error) < 0)
		return -1;
	if (index >= cuts_count(&transfer->cuts))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "there are %zu pieces, and no piece %zu",
		                 cuts_count(&transfer->cuts), index);
	if (devices_resolve(transfer->client, name, &id, error) < 0)
		return -1;
	return devices_open(transfer->client, &id, device, error);
}

tcopy_status tcopy_transfer_locate(tcopy_transfer *transfer, size_t piece, const char *device,
                                   void **data, size_t *n_bytes)
{
	struct device *found;
	struct error error;

	if (api_require(data, &error) < 0 || api_require(n_bytes, &error) < 0 ||
	    find_piece(transfer, piece, device, &found, &error) < 0)
		return api_return(-1, &error);

	*data = cuts_locate(&transfer->cuts, moving_parts(transfer), piece, found);
	*n_bytes = cuts_at(&transfer->cuts, piece)->n_bytes;
	return TCOPY_OK;
}

tcopy_status tcopy_transfer_stage(tcopy_transfer *transfer, size_t piece, const char *device,
                                  void *buffer)
{
	struct rows rows = { .address = (uintptr_t)buffer };
	struct error error;

	if (api_require(buffer, &error) < 0 ||
	    find_piece(transfer, piece, device, &rows.device, &error) < 0)
		return api_return(-1, &error);
	return api_return(cuts_stage(&transfer->cuts, moving_parts(transfer), piece, rows,
	                             transfer->offered != NULL, &error),
	                  &error);
}

static int assemble(tcopy_transfer *transfer, struct error *error)
{
	if (transfer->same_version)
		return 0;
	if (arrival_assemble(&transfer->arrival, &transfer->offer, error) < 0)
		return -1;

	stock_close(&transfer->stock);
	return 0;
}

tcopy_status tcopy_transfer_assemble(tcopy_transfer *transfer)
{
	struct error error;
	int r = check_step(transfer, STEP_PREPARED | STEP_CUT, &error);

	return api_return(r < 0 ? r : assemble(transfer, &error), &error);
}

tcopy_status tcopy_transfer_publish(tcopy_transfer *transfer, uint64_t *version)
{
	struct error error;

	if (check_step(transfer, STEP_CUT, &error) < 0 || assemble(transfer, &error) < 0)
		return api_return(-1, &error);

	transfer->step = STEP_OVER;
	if (transfer->same_version && version)
		*version = transfer->same_version;
	if (transfer->same_version)
		return TCOPY_OK;
	return api_return(publish_bundle(transfer->client, transfer->name,
	                                 transfer->arrival.bundle->handle, &transfer->policy,
	                                 transfer->source, version, &error),
	                  &error);
}
