/* The calls that copy. All but the simplest make a copy list. */
#include "client/api/api.h"
#include "client/api/direct_copy.h"
#include "client/api/operand.h"
#include "client/copy/fence.h"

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

/* With any option, the long way checks them. */
static bool has_no_options(const tcopy_copy_options *options)
{
	return !options ||
	       (options->size == sizeof(*options) && !options->reshape && !options->stream);
}

static tcopy_status copy_now(tcopy_client *client, const tcopy_pair *pairs, size_t n_pairs,
                             const tcopy_copy_options *options)
{
	struct error error;
	struct copy_list copies;
	int r;

	if (client && pairs && n_pairs == 1 && has_no_options(options) &&
	    direct_copy(client, pairs))
		return TCOPY_OK;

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
