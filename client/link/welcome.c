#include "client/link/welcome.h"

static const Tcopy__Welcome__Backend *find_row(const Tcopy__Welcome *message,
                                               const struct backend *backend)
{
	for (size_t i = 0; i < message->n_backends; i++) {
		ProtobufCBinaryData name = message->backends[i]->name;

		if (backend_find(wire_chars(name), name.len) == backend)
			return message->backends[i];
	}
	return NULL;
}

int welcome_read(struct welcome *welcome, const Tcopy__Welcome *message, struct error *error)
{
	bool has_any_gpu = false;
	size_t count = 0;

	for (size_t i = 0; i < message->n_backends; i++)
		has_any_gpu |= message->backends[i]->n_gpus > 0;

	FOR_EACH_GPU_BACKEND(backend) {
		const Tcopy__Welcome__Backend *row = find_row(message, backend);
		struct welcome_backend *part = &welcome->backends[backend_index(backend)];

		part->first = count;
		part->n_gpus = row ? MIN(row->n_gpus, MAX_GPUS - count) : 0;
		for (size_t i = 0; i < part->n_gpus; i++)
			if (wire_to_device_id(row->gpus[i], &welcome->gpus[count++], error) < 0)
				return -1;

		error_set(&part->no_gpu, ERROR_NOT_FOUND,
		          "the daemon has no GPU%s: ", has_any_gpu ? " of that kind" : "");
		if (row)
			error_append(&part->no_gpu, "%.*s", (int)row->no_gpu_reason.len,
			             wire_chars(row->no_gpu_reason));
		else
			error_append(&part->no_gpu, "it has no backend %s", backend->name);
	}
	return 0;
}

struct device_name welcome_find(const struct welcome *welcome, const struct device_id *id)
{
	FOR_EACH_GPU_BACKEND(backend) {
		const struct welcome_backend *part = welcome_of(welcome, backend);

		for (size_t i = 0; i < part->n_gpus; i++)
			if (device_id_equal(&welcome->gpus[part->first + i], id))
				return (struct device_name){ backend, (int)i, *id };
	}
	return (struct device_name){ .id = *id };
}
