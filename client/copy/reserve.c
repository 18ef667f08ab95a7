#include "client/copy/reserve.h"

/* Far from any other storage, for a plan that only asks whether there is an overlap. */
#define ELSEWHERE (UINT64_C(1) << 61)

static int ask(struct reservation *reservation, uint64_t dst, uint64_t src, struct error *error)
{
	Tcopy__Reserve message = TCOPY__RESERVE__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;

	message.destination = dst;
	message.source = src;
	message.reshape = reservation->copies->reshape;
	WIRE_SET_REQUEST(&request, RESERVE, reserve, &message);
	reservation->n_requests++;
	return link_command(&reservation->copies->client->link, &request, error);
}

int reserve_tensor(struct reservation *reservation, const struct handle *tensor,
                   struct error *error)
{
	if (!tensor->dormant || tensor->segment == reservation->segment)
		return 0;

	reservation->segment = tensor->segment;
	return ask(reservation, 0, tensor->id, error);
}

static int count_buffer_bytes(const struct pair *pair, bool reshape, uint64_t *n_bytes,
                              struct error *error)
{
	bool are_apart = pair->dst.handle->storage != pair->src.handle->storage;
	struct schedule schedule;
	struct layout dst, src;

	*n_bytes = 0;
	if (are_apart && !reshape)
		return 0;

	end_get_layout(&pair->dst, &dst);
	end_get_layout(&pair->src, &src);
	if (schedule_init(&schedule, &(struct operand){ &remote_gpu, 0, &dst },
	                  &(struct operand){ &remote_gpu, are_apart ? ELSEWHERE : 0, &src }, true,
	                  reshape, error) < 0)
		return -1;
	*n_bytes = schedule.buffer_bytes;
	return 0;
}

static bool have_same_devices(const struct pair *a, const struct pair *b)
{
	return device_id_equal(&a->dst.handle->device, &b->dst.handle->device) &&
	       device_id_equal(&a->src.handle->device, &b->src.handle->device);
}

int reserve_pair(struct reservation *reservation, const struct pair *pair, struct error *error)
{
	const struct handle *dst = pair->dst.handle, *src = pair->src.handle;
	bool crosses_gpus = !device_id_is_host(&dst->device) && !device_id_is_host(&src->device) &&
	                    !device_id_equal(&dst->device, &src->device);
	/* Only the daemon knows where borrowed memory lies, and who can reach it. */
	bool is_borrowed = dst->borrowed || src->borrowed;
	uint64_t n_bytes;

	if (reserve_tensor(reservation, dst, error) < 0 ||
	    reserve_tensor(reservation, src, error) < 0 ||
	    count_buffer_bytes(pair, reservation->copies->reshape, &n_bytes, error) < 0)
		return -1;
	if (is_borrowed)
		return ask(reservation, dst->id, src->id, error);
	if ((n_bytes == 0 && !crosses_gpus) ||
	    (reservation->last_pair && have_same_devices(pair, reservation->last_pair) &&
	     n_bytes <= reservation->buffer_bytes))
		return 0;

	reservation->last_pair = pair;
	reservation->buffer_bytes = n_bytes;
	return ask(reservation, dst->id, src->id, error);
}

void reservation_end(struct reservation *reservation)
{
	struct link *link = &reservation->copies->client->link;
	uint64_t connection = reservation->n_requests ? link_connection(link) : 0;
	Tcopy__Unreserve message = TCOPY__UNRESERVE__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;

	message.count = reservation->n_requests;
	WIRE_SET_REQUEST(&request, UNRESERVE, unreserve, &message);
	if (connection)
		link_tell(link, &request, connection);
}
