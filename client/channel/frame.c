#include "client/channel/frame.h"

#include <inttypes.h>
#include <utlist.h>

#include "src/base/thread.h"
#include "src/device/backend.h"

#define RETRY_MS 10

tcopy_frame *frame_open(struct member *member, unsigned slot)
{
	tcopy_frame *frame = &member->frames[slot];

	frame->member = member;
	frame->slot = slot;
	frame->elements = member->slots->memory.address + frame_offset(frame);
	frame->is_live = frame->is_open = true;
	frame->commits = frame->needs_no_stream = false;
	frame->n_holds = 1;
	frame->n_streams = 0;
	member->n_live_frames++;
	member->n_refs++;
	return frame;
}

void frame_show(tcopy_frame *frame, uint64_t sequence, uint64_t n_dropped)
{
	const struct description *description = &frame->description;

	frame->contents = (tcopy_frame_contents){ sequence,
		                                  n_dropped,
		                                  description->tag,
		                                  description->n_tag_bytes,
		                                  description->tensors,
		                                  description->n_tensors };
}

int frame_check_open(const tcopy_frame *frame, struct error *error)
{
	if (!frame->is_open)
		return error_set(error, ERROR_INVALID_ARGUMENT, "frame %" PRIu64 " of %s is closed",
		                 frame->contents.sequence, frame->member->title.chars);
	return member_check_own(frame->member, error);
}

/* The last mapping may go on any thread. The legacy stream waits for every thread's own. */
int frame_follow(tcopy_frame *frame, struct device *gpu, void *stream, struct error *error)
{
	if (stream_is_default(stream))
		stream = STREAM_DEFAULT;
	if (stream == STREAM_DEFAULT && !gpu)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a default stream belongs to a GPU, and none is involved");
	if (backend_check_markers(gpu ? gpu->backend : backend_default(), error) < 0)
		return -1;

	for (unsigned i = 0; i < frame->n_streams; i++)
		if (frame->streams[i].stream == stream &&
		    (stream != STREAM_DEFAULT || frame->streams[i].gpu == gpu))
			return 0;
	if (frame->n_streams == FRAME_MAX_STREAMS)
		return error_set(error, ERROR_LIMIT, "a frame follows at most %d streams",
		                 FRAME_MAX_STREAMS);
	frame->streams[frame->n_streams++] = (struct followed_stream){ gpu, stream, NULL };
	return 0;
}

static void settle(tcopy_frame *frame, const struct error *failure)
{
	struct member *member = frame->member;

	if (!member->is_inherited)
		member->type->settle(frame, failure);
	frame->is_live = false;
	member->n_live_frames--;
	member->n_refs--;
	member_review_place(member);
}

/* It waits for them all, whatever fails: the slot may be written next. */
static int await_markers(tcopy_frame *frame, struct error *error)
{
	int r = 0;

	for (unsigned i = 0; i < frame->n_streams; i++) {
		struct marker *marker = frame->streams[i].marker;

		if (marker && marker_wait(marker, error) < 0)
			r = -1;
		marker_free(marker);
	}
	return r;
}

/* Once its user has left, no call may come that would mark the rest. */
static void await_work(struct member *member)
{
	bool retries = member->unmarked && member->has_left;

	if (!thread_wait_until(&member->changed, &member->lock,
	                       retries ? now_ms() + RETRY_MS : NO_DEADLINE))
		frames_retry(member);
}

static void *follow(void *argument)
{
	struct member *member = argument;

	member_lock(member);
	while (member->n_refs > 0) {
		tcopy_frame *frame = member->following;
		struct error error;
		int r;

		if (!frame) {
			await_work(member);
			continue;
		}
		pthread_mutex_unlock(&member->lock);
		r = await_markers(frame, &error);
		member_lock(member);

		DL_DELETE(member->following, frame);
		settle(frame, r < 0 ? &error : NULL);
		pthread_cond_broadcast(&member->changed);
		if (member_unlock(member))
			return NULL;
		member_lock(member);
	}
	pthread_mutex_unlock(&member->lock);
	return NULL;
}

/* Returns 1 if it is worth another try. A stream that cannot be marked at all has no work left. */
static int mark(tcopy_frame *frame, struct error *error)
{
	struct member *member = frame->member;
	int r = 0;

	if (!member->has_follower &&
	    thread_start("tcopy-channel", follow, member, &member->follower, error) < 0)
		return 1;

	member->has_follower = true;
	for (unsigned i = 0; i < frame->n_streams; i++) {
		struct followed_stream *each = &frame->streams[i];

		if (each->marker || marker_new(each->gpu ? each->gpu->backend : backend_default(),
		                               each->gpu, each->stream, &each->marker, error) == 0)
			continue;
		if (error->code == ERROR_CONFLICT || error->code == ERROR_OUT_OF_MEMORY)
			return 1;
		r = -1;
	}
	return r;
}

void frames_plan_retry(struct member *member)
{
	if (member->unmarked && member->readiness.fd >= 0)
		readiness_wake_by(&member->readiness, now_ms() + RETRY_MS);
}

static int hand_to_follower(tcopy_frame *frame, struct error *error)
{
	struct member *member = frame->member;
	int r = mark(frame, error);

	frame->commits &= r == 0;
	if (r > 0)
		DL_APPEND(member->unmarked, frame);
	else
		DL_APPEND(member->following, frame);
	frames_plan_retry(member);
	pthread_cond_broadcast(&member->changed);
	return r == 0 ? 0 : -1;
}

int frame_let_go(tcopy_frame *frame, struct error *error)
{
	struct member *member = frame->member;
	struct device *gpu = slots_gpu(member->slots);

	if (--frame->n_holds > 0)
		return 0;

	if (frame->n_streams == 0 && !frame->needs_no_stream && !slots_are_on_host(member->slots) &&
	    backend_has_markers(gpu->backend))
		frame->streams[frame->n_streams++] = (struct followed_stream){ gpu, STREAM_DEFAULT,
			                                                       NULL };
	/* Commits keep the order of their calls. */
	if (!member->is_inherited &&
	    (frame->n_streams > 0 || (frame->commits && member->following)))
		return hand_to_follower(frame, error);
	settle(frame, NULL);
	return 0;
}

void frame_close(tcopy_frame *frame)
{
	struct error nobody_to_tell;

	frame->is_open = false;
	frame_let_go(frame, &nobody_to_tell);
}

void frames_retry(struct member *member)
{
	tcopy_frame *unmarked = member->unmarked;
	struct error it_may_stay;

	member->unmarked = NULL;
	while (unmarked) {
		tcopy_frame *frame = unmarked;

		DL_DELETE(unmarked, frame);
		hand_to_follower(frame, &it_may_stay);
	}
}

int frames_await_streams(struct member *member, struct error *error)
{
	struct waiting waiting;
	int r = 0;

	frames_retry(member);
	if (member->following)
		waiting = waiting_begin(0);
	while (r == 0 && member->following) {
		thread_wait_until(&member->changed, &member->lock, waiting.wake_ms);
		pthread_mutex_unlock(&member->lock);
		r = waiting_go_on(&waiting, error);
		member_lock(member);
	}
	return r < 0 ? error_prefix(error, "the GPU is still at work on a frame") : 0;
}

void frames_end(struct member *member)
{
	struct error the_follower_goes_on;

	member_lock(member);
	member->has_left = true;
	member_review_place(member);
	frames_await_streams(member, &the_follower_goes_on);
	member->n_refs--;
	member_unlock(member);
}
