/*
 * A receive spins for a moment, then sleeps on a futex, which wakes soonest, and at last on its
 * line, which also tells when no writer can ever come. Threads that sleep there, and a user who
 * polls, share one descriptor, which is kept readable for as long as there is news.
 */
#include "client/channel/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "client/channel/frame.h"
#include "client/channel/join.h"
#include "client/channel/sleep.h"
#include "client/link/wait.h"

#define FUTEX_MS 100
#define LOOKS_PER_CLOCK 32

static tcopy_reader *reader_of(struct member *member)
{
	return CONTAINER_OF(member, tcopy_reader, member);
}

static void settle(tcopy_frame *frame, const struct error *failure UNUSED)
{
	ring_reader_release(&reader_of(frame->member)->ring, frame->slot);
}

static void close_descriptors(struct member *member UNUSED)
{
}

static void reader_free(struct member *member)
{
	tcopy_reader *reader = reader_of(member);

	if (reader->ring.cursor)
		munmap(reader->ring.cursor, sizeof(struct ring_cursor));
	free(reader);
}

static const struct member_type reader_type = { false, settle, close_descriptors, reader_free };

static int map_cursor(tcopy_reader *reader, int fd, struct error *error)
{
	void *cursor = mmap(NULL, sizeof(struct ring_cursor), PROT_READ | PROT_WRITE, MAP_SHARED,
	                    fd, 0);

	if (cursor == MAP_FAILED)
		return error_errno(error, errno, "cannot map its cursor");
	ring_reader_init(&reader->ring, &reader->member.ring, cursor, reader->member.line);
	return 0;
}

/* Returns 1 if there is no such channel. */
static int reader_new(tcopy_client *client, const char *name, tcopy_reader **readerp,
                      struct error *error)
{
	tcopy_reader *reader = calloc(1, sizeof(*reader));
	struct joined joined;
	int r;

	if (!reader)
		return error_no_memory(error);

	member_init(&reader->member, &reader_type, name);
	r = join(&reader->member, client, name, NULL, &joined, error);
	if (r == 0)
		r = map_cursor(reader, joined.own, error);
	close_descriptor(&joined.ring);
	close_descriptor(&joined.own);
	if (r == 0) {
		*readerp = reader;
		return 0;
	}

	r = error->code == ERROR_NOT_FOUND && reader->member.id == 0 ? 1 : -1;
	frames_end(&reader->member);
	return r;
}

/* When the time is up, the daemon has the best words for what is missing. */
static int subscribe_at_one_daemon(tcopy_client *client, const char *name,
                                   const struct long_wait *wait, tcopy_reader **readerp,
                                   struct error *error)
{
	int r;

	while ((r = reader_new(client, name, readerp, error)) > 0)
		if (!long_wait_has_time(wait) ||
		    (join_await_channel(client, name, error) < 0 && error->code != ERROR_TIMEOUT))
			return -1;
	return r;
}

int reader_subscribe(tcopy_client *client, const char *name, int64_t timeout_ms,
                     tcopy_reader **readerp, struct error *error)
{
	struct long_wait wait;
	int r;

	long_wait_begin(&wait, timeout_ms, NULL, NULL);
	do
		r = subscribe_at_one_daemon(client, name, &wait, readerp, error);
	while (r < 0 && long_wait_outlasts_restart(&wait, error));
	patience_pop();
	return r < 0 ? error_prefix(error, "cannot subscribe to %s", text_quote(name).chars) : 0;
}

static bool has_news(const tcopy_reader *reader)
{
	return reader->member.has_left || reader->is_orphaned ||
	       ring_reader_has_news(&reader->ring);
}

static void update_readiness(tcopy_reader *reader)
{
	struct readiness *readiness = &reader->member.readiness;
	bool is_ready = has_news(reader);

	if (!is_ready) {
		if (readiness->due_ms != NO_DEADLINE)
			readiness_take(readiness);
		reader->is_orphaned = !ring_line_drain(reader->member.line);
		ring_reader_ask_for_wake(&reader->ring, RING_WAKE_LINE);
		is_ready = has_news(reader);
	}
	if (is_ready && !reader->is_ringing)
		readiness_ring(readiness);
	else if (!is_ready && reader->is_ringing)
		readiness_silence(readiness);
	reader->is_ringing = is_ready;
	frames_plan_retry(&reader->member);
}

static int start_watching(tcopy_reader *reader, struct error *error)
{
	struct readiness made;

	if (reader->member.readiness.fd < 0) {
		if (readiness_init(&made, error) < 0 ||
		    readiness_add(&made, reader->member.line, 0, error) < 0) {
			readiness_deinit(&made);
			return -1;
		}
		reader->member.readiness = made;
	}
	reader->n_watchers++;
	update_readiness(reader);
	return 0;
}

static int open_frame(tcopy_reader *reader, const struct ring_frame *taken, tcopy_frame **framep,
                      struct error *error)
{
	struct member *member = &reader->member;
	tcopy_frame *frame = &member->frames[taken->slot];

	if (frame->is_live)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the writer of %s has damaged this reader's cursor",
		                 member->title.chars);

	frame_open(member, taken->slot);
	if (description_read(&frame->description, &member->ring, taken->slot, frame->elements,
	                     error) < 0) {
		frame_close(frame);
		return error_prefix(error, "cannot read frame %" PRIu64 " of %s", taken->sequence,
		                    member->title.chars);
	}
	frame_show(frame, taken->sequence, taken->n_dropped);
	*framep = frame;
	return 0;
}

/* Returns 1 if it must wait. What was committed before the end is still taken. */
static int try_locked(tcopy_reader *reader, tcopy_frame **framep, struct error *error)
{
	const struct member *member = &reader->member;
	bool is_closed = member->ring.header->is_closed;
	struct ring_frame taken;

	if (member->has_left)
		return error_set(error, ERROR_DISCONNECTED, "this reader of %s is closed",
		                 member->title.chars);
	if (ring_reader_take(&reader->ring, &taken))
		return open_frame(reader, &taken, framep, error);
	if (is_closed)
		return error_set(error, ERROR_DISCONNECTED, "%s is closed, and has no frames left",
		                 member->title.chars);
	if (reader->is_orphaned)
		return error_set(error, ERROR_DISCONNECTED,
		                 "%s has lost both its writer and its daemon: subscribe again",
		                 member->title.chars);
	return 1;
}

static int try_once(tcopy_reader *reader, tcopy_frame **framep, struct error *error)
{
	struct member *member = &reader->member;
	int r;

	member_lock(member);
	if (member->unmarked)
		frames_retry(member);
	r = try_locked(reader, framep, error);
	if (reader->n_watchers > 0)
		update_readiness(reader);
	if (r > 0 && reader->is_orphaned)
		r = try_locked(reader, framep, error);
	member_unlock(member);
	return r;
}

/* The frame's first bytes set out before it is taken. A prefetch never faults. */
static int spin(tcopy_reader *reader, tcopy_frame **framep, struct error *error)
{
	struct member *member = &reader->member;
	uintptr_t elements = member->slots->memory.address;
	int64_t end_ns = 0;
	int slot;

	if (!spin_is_worthwhile(&member->spin))
		return 1;
	for (unsigned n_looks = 1; (slot = ring_reader_peek(&reader->ring)) == RING_NO_SLOT;
	     n_looks++) {
		spin_relax();
		if (n_looks == LOOKS_PER_CLOCK) {
			end_ns = now_ns() + SPIN_NS;
		} else if (n_looks % LOOKS_PER_CLOCK == 0 && now_ns() >= end_ns) {
			spin_record(&member->spin, false);
			return 1;
		}
	}
	__builtin_prefetch((const void *)(elements + (unsigned)slot * member->slot_stride));
	spin_record(&member->spin, true);
	return try_once(reader, framep, error);
}

/* Returns 1 if a signal has ended it. */
static int sleep_once(tcopy_reader *reader, const struct sleep *sleep, struct error *error)
{
	int64_t futex_ms = sleep->start_ms + FUTEX_MS - now_ms();
	struct member *member = &reader->member;
	uint32_t asked;
	int r;

	member_lock(member);
	if (futex_ms > 0) {
		asked = ring_reader_ask_for_wake(&reader->ring, RING_WAKE_FUTEX);
		r = has_news(reader);
		member_unlock(member);
		return !r &&
		       !ring_reader_sleep(&reader->ring, asked, sleep_length_ms(sleep, futex_ms));
	}

	r = start_watching(reader, error);
	member_unlock(member);
	if (r < 0)
		return -1;
	r = !sleep_on(sleep, member->readiness.fd, INT64_MAX);
	member_lock(member);
	reader->n_watchers--;
	member_unlock(member);
	return r;
}

static int refuse_as_late(tcopy_reader *reader, int64_t timeout_ms, struct error *error)
{
	struct member *member = &reader->member;
	unsigned n_held;

	member_lock(member);
	n_held = member->n_live_frames;
	member_unlock(member);

	error_set(error, ERROR_TIMEOUT, "no frame has come on %s within %" PRId64 " ms",
	          member->title.chars, timeout_ms);
	if (!member->ring.header->has_writer)
		error_append(error, ": its writer has died");
	else if (n_held == member->ring.settings.n_slots)
		error_append(error, ": this reader's open frames and arrays hold all %u slots",
		             n_held);
	return -1;
}

static int sleep_until_frame(tcopy_reader *reader, int64_t timeout_ms, tcopy_frame **framep,
                             struct error *error)
{
	struct sleep sleep;
	int r;

	sleep_begin(&sleep, timeout_ms);
	while ((r = sleep_once(reader, &sleep, error)) >= 0) {
		bool is_interrupted = r > 0;

		r = try_once(reader, framep, error);
		if (r <= 0)
			break;
		r = sleep_go_on(&sleep, is_interrupted, error);
		if (r < 0)
			break;
	}
	patience_pop();
	return r;
}

int reader_receive(tcopy_reader *reader, int64_t timeout_ms, tcopy_frame **framep,
                   struct error *error)
{
	int r = member_check_own(&reader->member, error) < 0 ? -1 : try_once(reader, framep, error);

	if (r > 0 && timeout_ms != 0)
		r = spin(reader, framep, error);
	if (r > 0 && timeout_ms != 0)
		r = sleep_until_frame(reader, timeout_ms, framep, error);
	if (r > 0 || (r < 0 && error->code == ERROR_TIMEOUT))
		return refuse_as_late(reader, timeout_ms, error);
	return r;
}

int reader_fd(tcopy_reader *reader, int *fd, struct error *error)
{
	struct member *member = &reader->member;
	int r = member_check_own(member, error);

	member_lock(member);
	if (r == 0 && !reader->is_polled)
		r = start_watching(reader, error);
	if (r == 0) {
		reader->is_polled = true;
		*fd = member->readiness.fd;
	}
	member_unlock(member);
	return r;
}

bool reader_has_writer(tcopy_reader *reader)
{
	const struct member *member = &reader->member;

	return member->ring.header->has_writer && !member->ring.header->is_closed &&
	       poll(&(struct pollfd){ member->line, POLLRDHUP, 0 }, 1, 0) == 0;
}

bool reader_has_ended(tcopy_reader *reader)
{
	struct member *member = &reader->member;
	bool has_ended;

	member_lock(member);
	has_ended = member->has_left || member->ring.header->is_closed;
	member_unlock(member);
	return has_ended;
}

void reader_close(tcopy_reader *reader)
{
	struct member *member = &reader->member;

	member_lock(member);
	if (!member->has_left && !member->is_inherited) {
		member->has_left = true;
		ring_reader_leave(&reader->ring);
		ring_cursor_wake(reader->ring.cursor, -1, RING_WAKE_FUTEX);
		if (reader->n_watchers > 0)
			update_readiness(reader);
		frames_retry(member);
		member_review_place(member);
	}
	member_unlock(member);
}
