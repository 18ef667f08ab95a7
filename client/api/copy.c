/* The calls that copy. All but the simplest make a copy list. */
#include "client/api/api.h"
#include "client/api/operand.h"
#include "client/copy/fence.h"
#include "client/memory/import.h"

static int add_pair(struct copy_list *copies, const tcopy_pair *given, struct error *error)
{
	struct pair pair = { 0 };
	int r = -1;

	if (end_init(&pair.dst, copies->client, &given->destination, error) == 0 &&
	    end_init(&pair.src, copies->client, &given->source, error) == 0)
		r = copy_list_add(copies, &pair, error);
	end_deinit(&pair.dst, copies->client);
	end_deinit(&pair.src, copies->client);
	return r;
}

/* On success the copy list is the caller's. */
static int make_copy_list(struct copy_list *copies, tcopy_client *client, const tcopy_pair *pairs,
                          size_t n_pairs, const tcopy_copy_options *options, struct error *error)
{
	tcopy_copy_options chosen;
	int r;

	if (api_require(client, error) < 0 || (n_pairs > 0 && api_require(pairs, error) < 0) ||
	    api_read_struct(&chosen, options, error) < 0)
		return -1;

	r = copy_list_init(copies, client, n_pairs, chosen.reshape, error);
	for (size_t i = 0; r == 0 && i < n_pairs; i++)
		if ((r = add_pair(copies, &pairs[i], error)) < 0 && n_pairs > 1)
			error_prefix(error, "pair %zu", i);
	if (r == 0)
		r = copy_list_close(copies, chosen.stream, error);
	if (r < 0)
		copy_list_deinit(copies);
	return r;
}

/* A tensor that is mapped on a GPU needs the default stream waited for. */
static bool is_plain_tensor_locked(tcopy_client *client, const tcopy_operand *operand)
{
	const struct handle *handle = operand->array ? NULL
	                                             : handle_find_locked(client, operand->tensor);

	return handle && !import_find_gpu_locked(client, handle);
}

/*
 * One request between tensors needs no copy list: the daemon checks it whole, and orders it among
 * the others. Returns false, having done nothing, for anything else, mistakes included.
 */
static bool copy_by_handle(tcopy_client *client, const tcopy_pair *pairs, size_t n_pairs,
                           const tcopy_copy_options *options, tcopy_status *status)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	uint64_t handles[2][WIRE_BATCH_ENTRIES];
	Tcopy__Copy copy = wire_from_pairs(handles[0], handles[1], n_pairs);
	tcopy_copy_options chosen;
	struct error error;
	bool is_simple;

	if (!client || !pairs || n_pairs == 0 || n_pairs > WIRE_BATCH_ENTRIES ||
	    api_read_struct(&chosen, options, &error) < 0 || chosen.stream)
		return false;

	pthread_mutex_lock(&client->lock);
	is_simple = !client->deferred.fences;
	for (size_t i = 0; is_simple && i < n_pairs; i++) {
		handles[0][i] = pairs[i].destination.tensor.id;
		handles[1][i] = pairs[i].source.tensor.id;
		is_simple = is_plain_tensor_locked(client, &pairs[i].destination) &&
		            is_plain_tensor_locked(client, &pairs[i].source);
	}
	pthread_mutex_unlock(&client->lock);
	if (!is_simple)
		return false;

	copy.reshape = chosen.reshape;
	WIRE_SET_REQUEST(&request, COPY, copy, &copy);
	*status = api_return(link_command(&client->link, &request, &error), &error);
	return true;
}

static tcopy_status copy_now(tcopy_client *client, const tcopy_pair *pairs, size_t n_pairs,
                             const tcopy_copy_options *options)
{
	struct error error;
	tcopy_status status;
	struct copy_list copies;
	int r;

	if (copy_by_handle(client, pairs, n_pairs, options, &status))
		return status;

	r = make_copy_list(&copies, client, pairs, n_pairs, options, &error);
	if (r == 0) {
		r = fence_run_in_order(&copies, &error);
		copy_list_deinit(&copies);
	}
	return api_return(r, &error);
}

tcopy_status tcopy_copy(tcopy_client *client, tcopy_tensor destination, tcopy_tensor source,
                        const tcopy_copy_options *options)
{
	tcopy_pair pair = { .destination.tensor = destination, .source.tensor = source };

	return copy_now(client, &pair, 1, options);
}

tcopy_status tcopy_write(tcopy_client *client, tcopy_tensor destination, const tcopy_array *source,
                         const tcopy_copy_options *options)
{
	tcopy_pair pair = { .destination.tensor = destination, .source.array = source };
	struct error error;

	if (api_require(source, &error) < 0)
		return api_return(-1, &error);
	return copy_now(client, &pair, 1, options);
}

tcopy_status tcopy_read(tcopy_client *client, const tcopy_array *destination, tcopy_tensor source,
                        const tcopy_copy_options *options)
{
	tcopy_pair pair = { .destination.array = destination, .source.tensor = source };
	struct error error;

	if (api_require(destination, &error) < 0)
		return api_return(-1, &error);
	return copy_now(client, &pair, 1, options);
}

tcopy_status tcopy_copy_many(tcopy_client *client, const tcopy_pair *pairs, size_t n_pairs,
                             const tcopy_copy_options *options)
{
	return copy_now(client, pairs, n_pairs, options);
}

tcopy_status tcopy_copy_async(tcopy_client *client, const tcopy_pair *pairs, size_t n_pairs,
                              const tcopy_copy_options *options, tcopy_fence **fence)
{
	struct error error;
	struct copy_list copies;

	if (api_require(fence, &error) < 0 ||
	    make_copy_list(&copies, client, pairs, n_pairs, options, &error) < 0)
		return api_return(-1, &error);
	return api_return(fence_start(&copies, fence, &error), &error);
}
