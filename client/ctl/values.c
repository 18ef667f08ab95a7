#include "client/ctl/values.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "client/ctl/element.h"
#include "client/ctl/output.h"

/* NumPy's threshold and edgeitems. */
#define MAX_UNABRIDGED 1000
#define N_EDGE 3

/* NumPy would print all of a tensor with many short dimensions, however large. */
#define MAX_SHOWN 10000

#define LINE_WIDTH 100

/* The shown elements as one view, in which both ends of a dimension are two rows of N_EDGE. */
struct window {
	int rank; /* only sizes above 1 get a dimension, so MAX_SHOWN keeps this small */
	int64_t shape[TCOPY_MAX_RANK];
	int64_t strides[TCOPY_MAX_RANK];
};

struct printer {
	const struct values *values;
	bool json;
	int width;    /* of the widest element */
	int64_t next; /* the element to print */
};

static void choose_shown(struct values *values, const tcopy_tensor_info *info)
{
	int64_t n_elements = 1;
	bool full = false;

	for (int i = 0; i < info->rank; i++)
		n_elements *= info->shape[i];
	values->count = MIN(n_elements, 1);

	for (int i = info->rank - 1; i >= 0 && n_elements > 0; i--) {
		bool ends_only = n_elements > MAX_UNABRIDGED && info->shape[i] > 2 * N_EDGE;

		values->n_shown[i] = ends_only ? 2 * N_EDGE : info->shape[i];
		values->gap[i] = ends_only ? N_EDGE : 0;
		full = full || values->count * values->n_shown[i] > MAX_SHOWN;
		if (full && info->shape[i] > 1)
			values->n_shown[i] = values->gap[i] = 1;
		values->count *= values->n_shown[i];
	}
	values->abridged = values->count < n_elements;
}

static void window_add(struct window *window, int64_t size, int64_t stride)
{
	window->shape[window->rank] = size;
	window->strides[window->rank++] = stride;
}

static struct window window_of(const struct values *values, const tcopy_tensor_info *info)
{
	struct window window = { 0 };

	for (int i = 0; i < info->rank; i++) {
		if (values->gap[i] == N_EDGE) {
			window_add(&window, 2, (info->shape[i] - N_EDGE) * info->strides[i]);
			window_add(&window, N_EDGE, info->strides[i]);
		} else if (values->n_shown[i] > 1) {
			window_add(&window, values->n_shown[i], info->strides[i]);
		}
	}
	return window;
}

static tcopy_status read_as(struct values *values, tcopy_dtype dtype, tcopy_client *client,
                            tcopy_tensor view, const struct window *window)
{
	tcopy_array array = {
		.size = sizeof(array),
		.data = allocate(values->count * tcopy_dtype_size(dtype)),
		.dtype = dtype,
		.rank = window->rank,
		.shape = window->shape,
	};

	values->data = array.data;
	values->dtype = dtype;
	return tcopy_read(client, &array, view, NULL);
}

tcopy_status values_init(struct values *values, tcopy_client *client, tcopy_tensor tensor,
                         const tcopy_tensor_info *info)
{
	tcopy_reinterpret_options options = { .size = sizeof(options) };
	struct window window;
	tcopy_status status;
	tcopy_tensor view;

	*values = (struct values){ .rank = info->rank };
	choose_shown(values, info);
	if (values->count == 0)
		return TCOPY_OK;

	window = window_of(values, info);
	options.strides = window.strides;
	status = tcopy_reinterpret(client, tensor, window.rank, window.shape, &options, &view);
	if (status != TCOPY_OK)
		return status;

	status = read_as(values, element_readable_dtype(info->dtype), client, view, &window);
	tcopy_delete(client, view);
	return status;
}

void values_deinit(struct values *values)
{
	free(values->data);
	values->data = NULL;
}

static struct element_text text_at(const struct printer *printer, int64_t index)
{
	const struct values *values = printer->values;

	return element_format(values->dtype, values->data + index * tcopy_dtype_size(values->dtype),
	                      printer->json);
}

/* What goes before item @index of a list: rows wrap, and blocks have a blank line between them. */
static void print_separator(const struct printer *printer, int dimension, int64_t index)
{
	int n_inner = printer->values->rank - 1 - dimension;
	int per_line = MAX((LINE_WIDTH - printer->values->rank) / (printer->width + 2), 1);

	if (index == 0)
		return;
	if (printer->json || (n_inner == 0 && index % per_line != 0))
		fputs(", ", stdout);
	else
		printf(",\n%s%*s", n_inner > 1 ? "\n" : "", dimension + 1, "");
}

static void print_from(struct printer *printer, int dimension)
{
	const struct values *values = printer->values;
	int64_t gap;

	if (dimension == values->rank) {
		printf("%*s", printer->width, text_at(printer, printer->next++).chars);
		return;
	}

	gap = values->gap[dimension];
	putchar('[');
	for (int64_t i = 0; i < values->n_shown[dimension] + (gap > 0); i++) {
		print_separator(printer, dimension, i);
		if (gap > 0 && i == gap)
			fputs(printer->json ? "\"...\"" : "...", stdout);
		else
			print_from(printer, dimension + 1);
	}
	putchar(']');
}

void values_print(const struct values *values, bool json)
{
	struct printer printer = { .values = values, .json = json };

	for (int64_t i = 0; !json && i < values->count; i++)
		printer.width = MAX(printer.width, (int)strlen(text_at(&printer, i).chars));

	if (values->count == 0)
		fputs("[]", stdout);
	else
		print_from(&printer, 0);
}
