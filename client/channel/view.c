/*
 * Mapping a slot copy-on-write costs more than most frames take to arrive. So a small frame is just
 * copied, and a large one's mapping serves the slot's later frames too, once the kernel has said
 * that none of its pages was written.
 */
#include "client/channel/view.h"

#include <stdlib.h>

#include "client/channel/frame.h"
#include "src/device/host/private_pages.h"

#define MAX_COPIED_BYTES (16 * KIB)
#define COPY_ALIGNMENT 64

struct view_mapping {
	tcopy_mapping mapping;
	struct view *view;
};

struct view {
	struct member *member;
	tcopy_frame *frame; /* that it holds; NULL for a writer's */
	atomic_size_t n_refs;
	enum {
		VIEW_SHARED,
		VIEW_COPIED,
		VIEW_FRAMES_PRIVATE,
		VIEW_OWN_PRIVATE,
	} kind;
	uintptr_t private_base;
	struct view_mapping mappings[]; /* and then a copy */
};

static uint64_t slot_end(const tcopy_frame *frame)
{
	return frame_offset(frame) + frame->member->ring.settings.slot_bytes;
}

static void view_free(struct view *view)
{
	struct member *member = view->member;
	struct error nobody_to_tell;

	if (view->kind == VIEW_OWN_PRIVATE && view->private_base)
		private_pages_unmap(view->private_base, frame_offset(view->frame),
		                    slot_end(view->frame));

	member_lock(member);
	if (view->frame && view->kind == VIEW_FRAMES_PRIVATE)
		view->frame->lends_private = false;
	if (view->frame)
		frame_let_go(view->frame, &nobody_to_tell);
	member->n_refs--;
	member_unlock(member);
	free(view);
}

static void release(tcopy_mapping *mapping)
{
	struct view *view = CONTAINER_OF(mapping, struct view_mapping, mapping)->view;

	if (--view->n_refs == 0)
		view_free(view);
}

static int hold(struct view *view, tcopy_frame *frame, struct error *error)
{
	struct member *member = frame->member;
	int r;

	member_lock(member);
	r = frame_check_open(frame, error);
	if (r == 0 && view->frame)
		frame->n_holds++;
	if (r == 0 && view->kind == VIEW_OWN_PRIVATE && !frame->lends_private) {
		view->kind = VIEW_FRAMES_PRIVATE;
		frame->lends_private = true;
	}
	member->n_refs += r == 0;
	member_unlock(member);
	return r;
}

static int map_slot(const tcopy_frame *frame, uintptr_t *base, struct error *error)
{
	return private_pages_map(frame->member->slots->fd, frame_offset(frame), slot_end(frame),
	                         base, error);
}

static int prepare_frames_private(tcopy_frame *frame, struct error *error)
{
	uintptr_t begin = frame->private_base + frame_offset(frame);

	if (frame->has_private &&
	    private_pages_are_written(begin, begin + frame->description.end) &&
	    !private_pages_reset(frame->private_base, frame_offset(frame), slot_end(frame))) {
		private_pages_unmap(frame->private_base, frame_offset(frame), slot_end(frame));
		frame->has_private = false;
	}
	if (!frame->has_private)
		frame->has_private = map_slot(frame, &frame->private_base, error) == 0;
	return frame->has_private ? 0 : -1;
}

/* Gives where the view has the slot's first byte. */
static int find_elements(struct view *view, tcopy_frame *frame, uintptr_t *elements,
                         struct error *error)
{
	switch (view->kind) {
	case VIEW_COPIED:
		*elements = align_up((uintptr_t)&view->mappings[frame->description.n_tensors],
		                     COPY_ALIGNMENT);
		memcpy((void *)*elements, (const void *)frame->elements, frame->description.end);
		return 0;
	case VIEW_FRAMES_PRIVATE:
		if (prepare_frames_private(frame, error) < 0)
			return -1;
		*elements = frame->private_base + frame_offset(frame);
		return 0;
	case VIEW_OWN_PRIVATE:
		if (map_slot(frame, &view->private_base, error) < 0)
			return -1;
		*elements = view->private_base + frame_offset(frame);
		return 0;
	default:
		*elements = frame->elements;
		return 0;
	}
}

int view_new(tcopy_frame *frame, bool copy_on_write, tcopy_mapping **mappings, struct error *error)
{
	const struct description *description = &frame->description;
	struct member *member = frame->member;
	bool is_private = copy_on_write && member->slots->fd >= 0;
	bool is_copied = is_private && description->end <= MAX_COPIED_BYTES;
	size_t count = description->n_tensors;
	struct view *view = malloc(sizeof(*view) + count * sizeof(*view->mappings) +
	                           (is_copied ? COPY_ALIGNMENT + description->end : 0));
	uintptr_t elements;
	int r;

	if (!view)
		return error_no_memory(error);

	*view = (struct view){ member, member->type->writes ? NULL : frame, count,
		               is_copied    ? VIEW_COPIED
		               : is_private ? VIEW_OWN_PRIVATE
		                            : VIEW_SHARED,
		               0 };
	if (hold(view, frame, error) < 0) {
		free(view);
		return -1;
	}
	r = find_elements(view, frame, &elements, error);
	for (size_t i = 0; r == 0 && i < count; i++) {
		const tcopy_frame_tensor *tensor = &description->tensors[i];
		uintptr_t data = elements + ((uintptr_t)tensor->data - frame->elements);

		view->mappings[i] = (struct view_mapping){
			{ .release = release,
			  .data = frame_tensor_bytes(tensor) ? (void *)data : NULL },
			view
		};
		mappings[i] = &view->mappings[i].mapping;
	}
	if (r < 0 || count == 0)
		view_free(view);
	return r;
}
