/*
 * Loading goes in steps, the cheap refusals first: check the arguments, list the files, create
 * every tensor, fill them, publish. Until that last step only this client's handles hold anything.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "client/api/api.h"
#include "client/api/casts.h"
#include "client/api/publish.h"
#include "client/api/update.h"
#include "client/files/checkpoint_open.h"
#include "client/files/descriptor.h"
#include "client/files/fill.h"
#include "client/files/once.h"
#include "client/files/source.h"
#include "client/files/ties.h"
#include "client/memory/devices.h"
#include "client/objects/tensor.h"

/* A handle, its dimensions aside, with its shares of the table, the entries and the order. */
#define HANDLE_BYTES (sizeof(struct handle) + 64)

/*
 * A tensor that a tie may free is created alone if it is this large. Beside others, it would leave
 * a gap in their segment, which a GPU cannot give back.
 */
#define ALONE_BYTES MIB

struct load {
	const char *path; /* NULL to read fd */
	int fd;
	const char *name;
	tcopy_load_options options;
	struct cast_options casting;
	struct checkpoint checkpoint;
	json_t *source;
	struct meter meter;
	struct fill fill;
	size_t n_created;      /* of the order */
	uint64_t n_bytes_left; /* to create */
	struct update update;  /* if the options ask for one */
	struct put_place place;
};

struct item_message {
	Tcopy__Create__Item item;
	Tcopy__Layout message;
	struct layout layout;
};

static int check_options(struct load *load, struct error *error)
{
	const tcopy_load_options *options = &load->options;

	if (options->once && options->if_version)
		return error_set(error, ERROR_INVALID_ARGUMENT, "once does not go with if_version");
	if (options->once && options->update)
		return error_set(error, ERROR_INVALID_ARGUMENT, "once does not go with update");
	if ((options->once || options->variant) &&
	    (!load->path || descriptor_path_is_pipe(load->path)))
		return error_set(error, ERROR_INVALID_ARGUMENT, "%s does not go with a %s",
		                 options->once ? "once" : "variant",
		                 load->path ? "pipe" : "descriptor");
	if (options->update && (options->evict || options->persistent))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "an update keeps the name's evict and persistent");
	if (options->n_remove > 0 && !options->update)
		return error_set(error, ERROR_INVALID_ARGUMENT, "only an update can remove keys");

	load->casting = (struct cast_options){ options->dtype, true, options->keep, options->n_keep,
		                               NULL };
	if (api_check_name(load->name, error) < 0 ||
	    casts_check_options(&load->casting, error) < 0 ||
	    devices_resolve(load->fill.client, options->device, &load->place.device, error) < 0)
		return -1;

	load->place.mode = options->mode;
	load->place.sharing = options->sharing;
	return 0;
}

static int get_layout(const struct stored_tensor *stored, struct layout *layout,
                      struct error *error)
{
	enum dtype dtype = stored->cast_to;
	unsigned rank = stored->layout.rank;

	if (!dtype_converts(dtype, stored->layout.dtype))
		return error_set(error, ERROR_UNSUPPORTED, "%s does not convert to %s",
		                 dtype_name(stored->layout.dtype), dtype_name(dtype));
	return layout_init(layout, dtype, rank, stored->dims, stored->dims + rank, 0, error);
}

/* Counts the memory that is still to come: the handles, and the publish's copy of the metadata. */
static int charge_rest(struct contents *contents, struct error *error)
{
	size_t n_bytes = 0;

	for (size_t i = 0; i < contents->n_tensors; i++)
		n_bytes += HANDLE_BYTES + 2 * contents->tensors[i].layout.rank * sizeof(int64_t);
	for (size_t i = 0; i < contents->n_metadata; i++)
		n_bytes += strlen(contents->metadata[i].key) + strlen(contents->metadata[i].value);
	return contents_charge(contents, n_bytes, error);
}

static int check_config(const struct load *load, struct error *error)
{
	const struct config *config = &load->checkpoint.config;

	if (!casts_need_plain_weights(&load->casting))
		return 0;
	if (*config->quantisation.chars)
		return casts_refuse_quantised(&load->casting, config->quantisation.chars, error);
	if (config->problem.code == ERROR_NONE)
		return 0;

	*error = config->problem;
	error_append(error, "; a cast needs it to tell whether the model is quantised: mend it, or "
	                    "give keep");
	return -1;
}

/* The tensors are made as most will be needed. The update copies those that are not. */
static void take_place_of(struct load *load, const struct handle *precedent)
{
	struct put_place place = put_place_like(precedent);

	if (!load->options.device) {
		load->place.device = place.device;
		load->place.pinned = place.pinned;
	}
	if (!load->options.device && !load->options.sharing)
		load->place.sharing = place.sharing;
	if (!load->options.mode)
		load->place.mode = place.mode;
}

static int begin_update(struct load *load, struct error *error)
{
	const struct contents *contents = &load->checkpoint.contents;
	const tcopy_load_options *options = &load->options;
	struct update *update = &load->update;

	*update = (struct update){
		.client = load->fill.client,
		.name = load->name,
		.keys = calloc(contents->n_tensors + 1, sizeof(char *)),
		.inputs = calloc(contents->n_tensors + 1, sizeof(tcopy_operand)),
		.n_changes = contents->n_tensors,
		.options = { .remove = options->remove,
		             .n_remove = options->n_remove,
		             .metadata = contents->metadata,
		             .n_metadata = contents->n_metadata,
		             .if_version = options->if_version },
		.put = { .device = options->device,
		         .mode = options->mode,
		         .sharing = options->sharing,
		         .dtype = options->dtype,
		         .keep = options->keep,
		         .n_keep = options->n_keep },
	};
	if (!update->keys || !update->inputs)
		return error_no_memory(error);
	for (size_t i = 0; i < contents->n_tensors; i++)
		update->keys[i] = contents->tensors[i].key;
	if (update_begin(update, error) < 0)
		return -1;

	load->casting.base = update->revision.precedents.base;
	if (update->revision.precedents.largest)
		take_place_of(load, update->revision.precedents.largest);
	return 0;
}

static int finish_update(struct load *load, uint64_t *version, struct error *error)
{
	const struct contents *contents = &load->checkpoint.contents;

	for (size_t i = 0; i < contents->n_tensors; i++)
		load->update.inputs[i].tensor =
			load->fill.entries[contents->tensors[i].twin].tensor;
	return update_finish(&load->update, version, error);
}

static int choose_dtypes(struct load *load, struct error *error)
{
	struct contents *contents = &load->checkpoint.contents;
	struct handle **replaced = load->update.revision.precedents.replaced;
	struct cast *casts = calloc(MAX(contents->n_tensors, 1), sizeof(*casts));
	int r;

	if (!casts)
		return error_no_memory(error);

	for (size_t i = 0; i < contents->n_tensors; i++)
		casts[i] = (struct cast){ .key = contents->tensors[i].key,
			                  .twin = contents->tensors[i].twin,
			                  .from = contents->tensors[i].layout.dtype,
			                  .replaced = replaced && replaced[i]
			                                      ? replaced[i]->layout.dtype
			                                      : DTYPE_NONE };
	/* Twins that replace unlike dtypes are read as stored, and the update casts each. */
	for (size_t i = 0; i < contents->n_tensors; i++)
		if (casts[i].replaced != DTYPE_NONE &&
		    casts[i].replaced != casts[casts[i].twin].replaced)
			casts[casts[i].twin].replaced = DTYPE_NONE;
	r = casts_decide(&load->casting, casts, contents->n_tensors, error);
	for (size_t i = 0; r == 0 && i < contents->n_tensors; i++)
		contents->tensors[i].cast_to = casts[i].to;
	free(casts);
	return r;
}

/* Opens the files afresh, and describes them as they are now. */
static int open_files(void *context, struct error *error)
{
	struct load *load = context;

	checkpoint_deinit(&load->checkpoint);
	json_decref(load->source);
	load->source = NULL;
	if ((load->path ? checkpoint_open(&load->checkpoint, load->path, load->options.variant,
	                                  &load->meter, error)
	                : checkpoint_open_fd(&load->checkpoint, load->fd, error)) < 0)
		return -1;
	return source_new(load->path ? load->path : descriptor_name(load->fd).chars,
	                  &load->checkpoint, &load->options, &load->place.device, &load->source,
	                  error);
}

static int list_tensors(void *context, struct error *error)
{
	struct load *load = context;
	struct contents *contents = &load->checkpoint.contents;
	struct fill *fill = &load->fill;

	if (open_files(load, error) < 0 || check_config(load, error) < 0 ||
	    ties_find(&load->checkpoint, &load->meter, error) < 0 ||
	    charge_rest(contents, error) < 0 ||
	    (load->options.update && begin_update(load, error) < 0) ||
	    choose_dtypes(load, error) < 0 ||
	    contents_file_order(contents, &fill->order, error) < 0)
		return -1;
	fill->to_host = device_id_is_host(&load->place.device);
	fill->entries = calloc(MAX(contents->n_tensors, 1), sizeof(*fill->entries));
	if (!fill->entries)
		return error_no_memory(error);

	for (size_t i = 0; i < contents->n_tensors; i++) {
		size_t index = fill->order[i];
		const struct stored_tensor *stored = &contents->tensors[index];
		struct layout layout;

		if (get_layout(stored, &layout, error) < 0)
			return error_prefix(error, "tensor %s", text_quote(stored->key).chars);
		if (stored->twin != index)
			continue;
		fill->order[fill->n_ordered++] = index;
		load->n_bytes_left += (uint64_t)layout_span(&layout).end;
	}
	return 0;
}

static const struct stored_tensor *stored_at(const struct load *load, size_t place)
{
	return &load->checkpoint.contents.tensors[load->fill.order[place]];
}

static bool is_created_alone(const struct load *load, size_t place)
{
	const struct stored_tensor *stored = stored_at(load, place);

	return load->place.sharing == SHARING_IPC ||
	       (stored->may_be_tied && stored->n_bytes >= ALONE_BYTES);
}

static size_t count_next_batch(const struct load *load)
{
	size_t most = MIN(load->fill.n_ordered - load->n_created, WIRE_BATCH_ENTRIES);
	size_t count = 0;

	while (count < most && !is_created_alone(load, load->n_created + count))
		count++;
	return MAX(count, 1);
}

/* Creates the next tensors, as many as one request can. They lie side by side in one segment. */
static int create_some(struct load *load, struct error *error)
{
	size_t count = count_next_batch(load);
	struct item_message *messages = calloc(count, sizeof(*messages));
	Tcopy__Create__Item *items[WIRE_BATCH_ENTRIES];
	tcopy_tensor tensors[WIRE_BATCH_ENTRIES];
	Tcopy__Create create = TCOPY__CREATE__INIT;
	int r = messages ? 0 : error_no_memory(error);

	for (size_t i = 0; r == 0 && i < count; i++) {
		r = get_layout(stored_at(load, load->n_created + i), &messages[i].layout, error);
		messages[i].message = wire_from_layout(&messages[i].layout);
		items[i] = &messages[i].item;
		tcopy__create__item__init(items[i]);
		items[i]->layout = &messages[i].message;
		load->n_bytes_left -= (uint64_t)layout_span(&messages[i].layout).end;
	}

	create.items = items;
	create.n_items = count;
	create.device = wire_from_device_id(&load->place.device);
	create.mode = load->place.mode;
	create.pinned = load->place.pinned != 0;
	create.sharing = (Tcopy__Sharing)load->place.sharing;
	create.uninitialised = true;
	create.later_bytes = load->n_bytes_left;
	if (r == 0)
		r = tensors_create(load->fill.client, &create, tensors, error);
	for (size_t i = 0; r == 0 && i < count; i++)
		load->fill.entries[load->fill.order[load->n_created++]].tensor = tensors[i];
	free(messages);
	return r;
}

/* Deletes the copies among a pipe's tensors that have turned out to be tied. */
static int settle_ties(struct load *load, struct error *error)
{
	struct contents *contents = &load->checkpoint.contents;
	struct fill *fill = &load->fill;

	if (ties_settle(contents, fill->fingerprints, error) < 0)
		return -1;

	load->n_created = 0;
	for (size_t i = 0; i < fill->n_ordered; i++) {
		size_t index = fill->order[i];

		if (contents->tensors[index].twin == index)
			fill->order[load->n_created++] = index;
		else
			tcopy_delete(fill->client, fill->entries[index].tensor);
	}
	fill->n_ordered = load->n_created;
	return 0;
}

static int make_tensors(void *context, struct error *error)
{
	struct load *load = context;
	bool is_pipe = checkpoint_is_pipe(&load->checkpoint);

	if (is_pipe &&
	    fingerprints_new(&load->checkpoint.contents, &load->fill.fingerprints, error) < 0)
		return -1;
	while (load->n_created < load->fill.n_ordered)
		if (create_some(load, error) < 0 || meter_add(&load->meter, 0, error) < 0)
			return -1;
	if (fill_run(&load->fill, error) < 0 || checkpoint_finish(&load->checkpoint, error) < 0)
		return -1;
	return is_pipe ? settle_ties(load, error) : 0;
}

static tcopy_publish_options publish_options(const struct load *load)
{
	const struct contents *contents = &load->checkpoint.contents;

	return (tcopy_publish_options){ .size = sizeof(tcopy_publish_options),
		                        .metadata = contents->metadata,
		                        .n_metadata = contents->n_metadata,
		                        .if_version = load->options.if_version,
		                        .evict = load->options.evict,
		                        .persistent = load->options.persistent };
}

static int publish(const struct load *load, uint64_t *version, struct error *error)
{
	const struct contents *contents = &load->checkpoint.contents;
	tcopy_publish_options options = publish_options(load);
	tcopy_entry *entries = load->fill.entries;
	char *source = json_dumps(load->source, JSON_COMPACT);
	int r;

	if (!source)
		return error_no_memory(error);

	for (size_t i = 0; i < contents->n_tensors; i++)
		entries[i] = (tcopy_entry){ contents->tensors[i].key,
			                    entries[contents->tensors[i].twin].tensor };
	r = publish_with_source(load->fill.client, load->name, entries, contents->n_tensors,
	                        &options, source, version, error);
	free(source);
	return r;
}

static int load_run(void *context, uint64_t *version, struct error *error)
{
	struct load *load = context;
	tcopy_publish_options options = publish_options(load);

	if (publish_try(load->fill.client, load->name, &options, error) < 0 ||
	    meter_run(&load->meter, list_tensors, load, error) < 0)
		return -1;

	for (size_t i = 0; i < load->fill.n_ordered; i++)
		load->meter.total_bytes += stored_at(load, i)->n_bytes;
	if (meter_run_reporting(&load->meter, make_tensors, load, error) < 0)
		return -1;
	return load->options.update ? finish_update(load, version, error)
	                            : publish(load, version, error);
}

static int describe_source(void *context, json_t **sourcep, struct error *error)
{
	struct load *load = context;

	if (meter_run(&load->meter, open_files, load, error) < 0)
		return -1;
	*sourcep = json_incref(load->source);
	return 0;
}

static int load_once(struct load *load, uint64_t *version, bool *has_loaded, struct error *error)
{
	static const uint64_t absent = 0;
	struct once once = { .client = load->fill.client,
		             .name = load->name,
		             .lock_options = { .timeout_ms = TCOPY_FOREVER,
		                               .progress = load->options.progress,
		                               .context = load->options.context },
		             .is_persistent = load->options.persistent != 0,
		             .describe = describe_source,
		             .load = load_run,
		             .context = load };

	load->options.if_version = &absent;
	return once_run(&once, version, has_loaded, error);
}

static void load_deinit(struct load *load)
{
	for (size_t i = 0; i < load->n_created; i++)
		tcopy_delete(load->fill.client, load->fill.entries[load->fill.order[i]].tensor);
	update_deinit(&load->update);
	free(load->update.inputs);
	free(load->update.keys);
	free(load->fill.entries);
	free(load->fill.order);
	fingerprints_free(load->fill.fingerprints);
	json_decref(load->source);
	checkpoint_deinit(&load->checkpoint);
}

static tcopy_status load_from(tcopy_client *client, const char *path, int fd, const char *name,
                              const tcopy_load_options *options, uint64_t *version)
{
	struct load load = { .path = path, .fd = fd, .name = name };
	bool has_loaded = true;
	uint64_t published = 0;
	struct error error;
	int r;

	if (api_require(client, &error) < 0 || api_require(name, &error) < 0 ||
	    api_read_struct(&load.options, options, &error) < 0)
		return api_return(-1, &error);

	load.fill = (struct fill){ .client = client,
		                   .checkpoint = &load.checkpoint,
		                   .meter = &load.meter };
	meter_init(&load.meter, load.options.progress, load.options.context);
	r = check_options(&load, &error);
	if (r == 0)
		r = load.options.once ? load_once(&load, &published, &has_loaded, &error)
		                      : load_run(&load, &published, &error);

	if (r < 0)
		error_format_prefix(&error, "cannot load %s",
		                    (path ? text_quote(path) : descriptor_name(fd)).chars);
	if (r == 0 && version)
		*version = published;
	if (r == 0 && load.options.loaded)
		*load.options.loaded = has_loaded;
	load_deinit(&load);
	return api_return(r, &error);
}

tcopy_status tcopy_load(tcopy_client *client, const char *path, const char *name,
                        const tcopy_load_options *options, uint64_t *version)
{
	struct error error;

	if (api_require(path, &error) < 0)
		return api_return(-1, &error);
	return load_from(client, path, -1, name, options, version);
}

tcopy_status tcopy_load_fd(tcopy_client *client, int fd, const char *name,
                           const tcopy_load_options *options, uint64_t *version)
{
	return load_from(client, NULL, fd, name, options, version);
}
