#include "client/link/releases.h"

/* The daemon handles a frame in one turn. */
#define IDS_PER_FRAME 512

static void queue_id(struct link *link, struct id_list *list, uint64_t id)
{
	pthread_mutex_lock(&link->lock);
	if (!link->is_broken)
		id_list_add(list, id);
	pthread_mutex_unlock(&link->lock);
}

void link_queue_park(struct link *link, uint64_t handle)
{
	queue_id(link, &link->parks, handle);
}

void link_queue_delete(struct link *link, uint64_t handle)
{
	queue_id(link, &link->deletes, handle);
}

void link_queue_unmap(struct link *link, uint64_t segment, uint64_t first_handle)
{
	pthread_mutex_lock(&link->lock);
	if (!link->is_broken && first_handle == link->first_handle)
		id_list_add(&link->unmaps, segment);
	pthread_mutex_unlock(&link->lock);
}

uint64_t link_take_recall(struct link *link)
{
	uint64_t segment = 0;

	pthread_mutex_lock(&link->lock);
	if (link->recalls.count > 0)
		segment = link->recalls.ids[--link->recalls.count];
	pthread_mutex_unlock(&link->lock);
	return segment;
}

/*
 * Turns a list into one-way requests. @count and @ids are the fields of @request that take it.
 */
static void frame_ids(struct link *link, struct id_list *list, const Tcopy__Request *request,
                      size_t *count, uint64_t **ids)
{
	struct error error;

	while (list->count > 0) {
		*count = MIN(list->count, IDS_PER_FRAME);
		*ids = list->ids + list->count - *count;
		if (frame_writer_add(&link->writer, &request->base, FRAME_NO_FD, &error) < 0)
			return;
		list->count -= *count;
	}
}

void link_frame_releases(struct link *link)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Delete delete = TCOPY__DELETE__INIT;
	Tcopy__Unmap unmap = TCOPY__UNMAP__INIT;
	Tcopy__Park park = TCOPY__PARK__INIT;

	WIRE_SET_REQUEST(&request, UNMAP, unmap, &unmap);
	frame_ids(link, &link->unmaps, &request, &unmap.n_segments, &unmap.segments);
	WIRE_SET_REQUEST(&request, DELETE, delete_, &delete);
	frame_ids(link, &link->deletes, &request, &delete.n_handles, &delete.handles);
	WIRE_SET_REQUEST(&request, PARK, park, &park);
	frame_ids(link, &link->parks, &request, &park.n_handles, &park.handles);
}

int link_queue_take(struct link *link, Tcopy__Take *take, struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	int r = 0;

	WIRE_SET_REQUEST(&request, TAKE, take, take);
	pthread_mutex_lock(&link->lock);
	if (!link->is_broken)
		r = frame_writer_add(&link->writer, &request.base, FRAME_NO_FD, error);
	pthread_mutex_unlock(&link->lock);
	return r;
}

static void revoke_token(struct link *link, const Tcopy__Token *token)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Revoke message = TCOPY__REVOKE__INIT;
	struct error it_will_expire;

	message.token = token->text;
	request.id = ++link->last_id;
	WIRE_SET_REQUEST(&request, REVOKE, revoke, &message);
	frame_writer_add(&link->writer, &request.base, FRAME_NO_FD, &it_will_expire);
}

void link_give_back(struct link *link, const Tcopy__Reply *reply)
{
	switch (reply->kind_case) {
	case TCOPY__REPLY__KIND_TENSOR:
		id_list_add(&link->deletes, reply->tensor->handle);
		break;
	case TCOPY__REPLY__KIND_TENSORS:
		for (size_t i = 0; i < reply->tensors->n_tensors; i++)
			id_list_add(&link->deletes, reply->tensors->tensors[i]->handle);
		for (size_t i = 0; i < reply->tensors->n_rest; i += WIRE_REST_END)
			id_list_add(&link->deletes, reply->tensors->rest[i + WIRE_REST_HANDLE]);
		break;
	case TCOPY__REPLY__KIND_BUNDLE:
		id_list_add(&link->deletes, reply->bundle->handle);
		break;
	case TCOPY__REPLY__KIND_EXPORTED:
		id_list_add(&link->unmaps, reply->exported->segment);
		break;
	case TCOPY__REPLY__KIND_TOKEN:
		revoke_token(link, reply->token);
		break;
	default:
		break;
	}
}
