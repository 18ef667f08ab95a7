#include "client/channel/writer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/channel/frame.h"
#include "client/channel/join.h"
#include "client/channel/sleep.h"
#include "client/link/wait.h"
#include "src/base/thread.h"

/* Something that a writer waits for. */
struct want {
	/* With the lock held. Returns 1 if it must wait. */
	int (*try)(tcopy_channel *channel, struct want *want, struct error *error);
	/* Always fails, and says what is in the way. */
	int (*refuse)(tcopy_channel *channel, const struct want *want, struct error *error);
	int64_t timeout_ms;
	size_t n_readers;
	tcopy_frame *frame;
};

static tcopy_channel *channel_of(struct member *member)
{
	return CONTAINER_OF(member, tcopy_channel, member);
}

/* For whatever a waiting thread or a user's poll would not hear of from a reader. */
static void announce_change(tcopy_channel *channel)
{
	if (channel->owes_bell)
		readiness_ring(&channel->member.readiness);
	channel->owes_bell = false;
	if (channel->n_sleepers > 0)
		pthread_cond_broadcast(&channel->member.changed);
}

static int update_audience(tcopy_channel *channel, struct error *error)
{
	int r = audience_update(&channel->audience, error);

	announce_change(channel);
	return r;
}

/* A reader that cannot be taken in now is woken by the daemon, and is met again at the next write.
 */
static void wake_readers(tcopy_channel *channel)
{
	struct error for_the_next_write;

	if (!audience_is_current(&channel->audience))
		update_audience(channel, &for_the_next_write);
	audience_wake(&channel->audience);
}

/* While the frame is on its way there is time to spare, and at the next write there is none. */
static void prepare_next_slot(tcopy_channel *channel)
{
	const struct member *member = &channel->member;
	int slot = ring_writer_look_ahead(&channel->ring, audience_readers(&channel->audience));

	if (slot != RING_NO_SLOT && slots_are_on_host(member->slots))
		spin_prefetch_for_write(member->slots->memory.address +
		                        (unsigned)slot * member->slot_stride);
}

static void settle(tcopy_frame *frame, const struct error *failure)
{
	tcopy_channel *channel = channel_of(frame->member);

	if (failure && frame->commits && !channel->failure.code) {
		channel->failure = *failure;
		error_prefix(&channel->failure,
		             "frame %" PRIu64 " of %s and those after it are lost",
		             frame->contents.sequence, channel->member.title.chars);
	}
	if (frame->commits && !channel->failure.code) {
		ring_writer_commit(&channel->ring, frame->slot, frame->description.n_element_bytes);
		wake_readers(channel);
		prepare_next_slot(channel);
	} else {
		ring_writer_discard(&channel->ring, frame->slot);
	}
	announce_change(channel);
}

static void close_descriptors(struct member *member)
{
	audience_deinit(&channel_of(member)->audience);
}

static void channel_free(struct member *member)
{
	tcopy_channel *channel = channel_of(member);

	quarantine_deinit(&channel->quarantine, member->is_inherited && channel->ring.claimer);
	ring_writer_deinit(&channel->ring);
	free(channel);
}

static const struct member_type writer_type = { true, settle, close_descriptors, channel_free };

/* It takes the descriptors that it comes to. */
static int start(tcopy_channel *channel, struct joined *joined, struct error *error)
{
	struct member *member = &channel->member;
	uint64_t claimer = slots_gpu(member->slots) ? member->id : 0;
	struct joined taken = *joined;

	joined->ring = -1;
	if (quarantine_init(&channel->quarantine, &member->ring, taken.ring, claimer, error) < 0 ||
	    ring_writer_init(&channel->ring, &member->ring, claimer, error) < 0 ||
	    readiness_init(&member->readiness, error) < 0)
		return -1;

	joined->own = -1;
	channel->next_sequence = channel->ring.n_frames;
	if (audience_init(&channel->audience, &member->ring, &member->readiness, taken.own,
	                  member->line, error) < 0)
		return -1;
	return audience_update(&channel->audience, error);
}

int channel_create(tcopy_client *client, const char *name, Tcopy__ChannelSettings *settings,
                   tcopy_channel **channelp, struct error *error)
{
	tcopy_channel *channel = calloc(1, sizeof(*channel));
	struct joined joined;
	int r;

	if (!channel)
		return error_no_memory(error);

	channel->quarantine.fd = -1;
	member_init(&channel->member, &writer_type, name);
	r = join(&channel->member, client, name, settings, &joined, error);
	member_lock(&channel->member);
	if (r == 0)
		r = start(channel, &joined, error);
	member_unlock(&channel->member);
	close_descriptor(&joined.ring);
	close_descriptor(&joined.own);
	if (r == 0) {
		*channelp = channel;
		return 0;
	}

	error_prefix(error, "cannot create %s", channel->member.title.chars);
	frames_end(&channel->member);
	return -1;
}

static int check_open(const tcopy_channel *channel, struct error *error)
{
	if (channel->is_closing)
		return error_set(error, ERROR_DISCONNECTED, "%s is closed",
		                 channel->member.title.chars);
	if (channel->failure.code) {
		*error = channel->failure;
		return -1;
	}
	return member_check_own(&channel->member, error);
}

static int try_want(tcopy_channel *channel, struct want *want, struct error *error)
{
	return check_open(channel, error) < 0 ? -1 : want->try(channel, want, error);
}

/* After this, whatever may change the result makes the descriptor readable. */
static int try_before_sleep(tcopy_channel *channel, struct want *want, struct error *error)
{
	struct readiness *readiness = &channel->member.readiness;
	int r;

	if (!channel->has_poller) {
		channel->owes_bell = false;
		readiness_silence(readiness);
		readiness_take(readiness);
		if (update_audience(channel, error) < 0)
			return -1;
	}
	ring_writer_ask_for_wake(&channel->ring);
	r = try_want(channel, want, error);

	channel->owes_bell = true;
	frames_plan_retry(&channel->member);
	if (r > 0 && channel->quarantine.n_slots > 0)
		readiness_wake_by(readiness, channel->quarantine.due_ms);
	if (r > 0 && !channel->audience.is_whole)
		readiness_wake_by(readiness, now_ms() + REDIAL_MS);
	return r;
}

static int sleep_once(tcopy_channel *channel, struct sleep *sleep, struct error *error)
{
	struct member *member = &channel->member;
	bool polls = !channel->has_poller;
	bool is_interrupted = false;
	int r;

	channel->has_poller = true;
	channel->n_sleepers++;
	if (!polls)
		thread_wait_until(&member->changed, &member->lock, sleep->waiting.wake_ms);
	member_unlock(member);
	if (polls)
		is_interrupted = !sleep_on(sleep, member->readiness.fd, INT64_MAX);
	r = sleep_go_on(sleep, is_interrupted, error);
	member_lock(member);

	channel->n_sleepers--;
	if (polls) {
		channel->has_poller = false;
		pthread_cond_broadcast(&member->changed);
	}
	return r;
}

static int spin(tcopy_channel *channel, struct want *want, struct error *error)
{
	struct member *member = &channel->member;
	int64_t end_ns = now_ns() + SPIN_NS;
	int r = 1;

	if (!spin_is_worthwhile(&member->spin))
		return 1;
	while (r > 0 && now_ns() < end_ns) {
		member_unlock(member);
		spin_relax();
		member_lock(member);
		r = try_want(channel, want, error);
	}
	spin_record(&member->spin, r == 0);
	return r;
}

static int sleep_until(tcopy_channel *channel, struct want *want, struct error *error)
{
	int r = try_before_sleep(channel, want, error);
	bool is_owed_letter = !channel->audience.is_whole;
	struct sleep sleep;

	if (r <= 0 || (want->timeout_ms == 0 && !is_owed_letter))
		return r;

	/* As for any answer of the daemon's, however short the time-out. */
	sleep_begin(&sleep, is_owed_letter && want->timeout_ms != TCOPY_FOREVER
	                            ? MAX(want->timeout_ms, LINK_ANSWER_MS)
	                            : want->timeout_ms);
	while (r > 0) {
		r = sleep_once(channel, &sleep, error);
		if (r == 0)
			r = try_before_sleep(channel, want, error);
	}
	patience_pop();
	return r < 0 && error->code == ERROR_TIMEOUT ? try_before_sleep(channel, want, error) : r;
}

/* With the lock held, which it lets go meanwhile. */
static int await(tcopy_channel *channel, struct want *want, struct error *error)
{
	int r = try_want(channel, want, error);

	if (r > 0 && want->timeout_ms != 0)
		r = spin(channel, want, error);
	if (r > 0)
		r = sleep_until(channel, want, error);
	return r > 0 ? want->refuse(channel, want, error) : r;
}

static int try_slot(tcopy_channel *channel, struct want *want, struct error *error)
{
	struct audience *audience = &channel->audience;
	int slot;
	int r = 0;

	/* An update takes the readers' wakes, and each answers an asking only once. */
	if (!audience_is_current(audience)) {
		r = update_audience(channel, error);
		ring_writer_ask_for_wake(&channel->ring);
	}
	if (channel->member.unmarked)
		frames_retry(&channel->member);
	if (channel->quarantine.n_slots > 0)
		quarantine_review(&channel->quarantine, &channel->ring);
	slot = ring_writer_claim(&channel->ring, audience_readers(audience));
	if (slot == RING_NO_SLOT)
		return r < 0 ? -1 : 1;

	want->frame = frame_open(&channel->member, (unsigned)slot);
	return 0;
}

static int refuse_slot(tcopy_channel *channel, const struct want *want, struct error *error)
{
	const struct member *member = &channel->member;

	error_set(error, ERROR_TIMEOUT,
	          "none of the %" PRIu64 " slots of %s has come free within %" PRId64 " ms",
	          member->ring.settings.n_slots, member->title.chars, want->timeout_ms);
	audience_blame(&channel->audience, error);
	if (member->n_live_frames > 0)
		error_append(error, "; this writer has %u open, or waiting for their streams",
		             member->n_live_frames);
	if (channel->quarantine.n_slots > 0)
		error_append(error,
		             "; the GPU of a writer that has died may be writing to %u, until that "
		             "writer's forked children have gone too",
		             channel->quarantine.n_slots);
	return -1;
}

static int describe(tcopy_channel *channel, tcopy_frame *frame, const struct outline *outline,
                    struct error *error)
{
	if (description_write(&frame->description, outline, &channel->member.ring, frame->slot,
	                      frame->elements, error) < 0) {
		frame_close(frame);
		return -1;
	}
	frame_show(frame, channel->next_sequence, 0);
	return 0;
}

int channel_write(tcopy_channel *channel, struct outline *outline, int64_t timeout_ms,
                  tcopy_frame **framep, struct error *error)
{
	struct want want = { try_slot, refuse_slot, .timeout_ms = timeout_ms };
	struct member *member = &channel->member;
	int r;

	if (outline_check(outline, &member->ring, error) < 0)
		return error_prefix(error, "cannot write to %s", member->title.chars);

	member_lock(member);
	r = await(channel, &want, error);
	if (r == 0)
		r = describe(channel, want.frame, outline, error);
	member_unlock(member);
	if (r == 0)
		*framep = want.frame;
	return r;
}

static int commit_locked(tcopy_channel *channel, tcopy_frame *frame, uint64_t *sequence,
                         struct error *error)
{
	if (frame_check_open(frame, error) < 0 || check_open(channel, error) < 0) {
		if (frame->is_open)
			frame_close(frame);
		return -1;
	}

	frame->is_open = false;
	frame->commits = true;
	frame->contents.sequence = channel->next_sequence;
	if (frame_let_go(frame, error) < 0)
		return error_prefix(error, "cannot commit to %s", channel->member.title.chars);
	*sequence = channel->next_sequence++;
	return 0;
}

int channel_commit(tcopy_frame *frame, uint64_t *sequence, struct error *error)
{
	struct member *member = frame->member;
	int r;

	member_lock(member);
	r = commit_locked(channel_of(member), frame, sequence, error);
	member_unlock(member);
	return r;
}

static int try_readers(tcopy_channel *channel, struct want *want, struct error *error UNUSED)
{
	return audience_count(&channel->audience) < want->n_readers;
}

static int refuse_readers(tcopy_channel *channel, const struct want *want, struct error *error)
{
	size_t count = audience_count(&channel->audience);

	return error_set(error, ERROR_TIMEOUT, "after %" PRId64 " ms %s has %zu reader%s, not %zu",
	                 want->timeout_ms, channel->member.title.chars, count,
	                 count == 1 ? "" : "s", want->n_readers);
}

int channel_await_readers(tcopy_channel *channel, size_t n_wanted, int64_t timeout_ms,
                          size_t *n_readers, struct error *error)
{
	struct want want = { try_readers, refuse_readers, timeout_ms, n_wanted, NULL };
	int r;

	if (n_wanted > RING_MAX_READERS)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a channel has at most %d readers, not %zu", RING_MAX_READERS,
		                 n_wanted);

	member_lock(&channel->member);
	r = check_open(channel, error) < 0 || update_audience(channel, error) < 0
	            ? -1
	            : await(channel, &want, error);
	if (r == 0)
		*n_readers = audience_count(&channel->audience);
	member_unlock(&channel->member);
	return r;
}

static int close_locked(tcopy_channel *channel, bool ends_stream, struct error *error)
{
	struct member *member = &channel->member;

	channel->is_closing = true;
	announce_change(channel);
	if (frames_await_streams(member, error) < 0)
		return -1;
	/* Readers must not take a stream that has lost frames for a whole one. */
	if (ends_stream && !member->has_left && !channel->failure.code) {
		member->ring.header->is_closed = true;
		wake_readers(channel);
	}
	member->has_left = true;
	member_review_place(member);
	*error = channel->failure;
	return channel->failure.code ? -1 : 0;
}

int channel_close(tcopy_channel *channel, bool ends_stream, struct error *error)
{
	struct member *member = &channel->member;
	int r;

	member_lock(member);
	r = member->is_inherited ? 0 : close_locked(channel, ends_stream, error);
	member_unlock(member);
	return r;
}
