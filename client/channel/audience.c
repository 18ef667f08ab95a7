#include "client/channel/audience.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

/* In the readiness, a line's tag is its place plus the first. */
#define MAILBOX_TAG 1
#define FIRST_LINE_TAG 2

int audience_init(struct audience *audience, const struct ring *ring, struct readiness *readiness,
                  int mailbox, int own_line, struct error *error)
{
	audience->ring = ring;
	audience->readiness = readiness;
	audience->mailbox = mailbox;
	audience->own_line = own_line;
	return readiness_add(readiness, mailbox, MAILBOX_TAG, error);
}

static void listener_close(struct listener *listener)
{
	munmap(listener->cursor, sizeof(*listener->cursor));
	close(listener->line);
	listener->cursor = NULL;
}

void audience_deinit(struct audience *audience)
{
	for (unsigned place = 0; place < RING_MAX_READERS; place++)
		if (audience->places[place].cursor)
			listener_close(&audience->places[place]);
	if (audience->ring)
		close(audience->mailbox);
	audience->ring = NULL;
	audience->readers.count = 0;
}

static void list_readers(struct audience *audience)
{
	struct ring_readers *readers = &audience->readers;

	readers->count = 0;
	for (unsigned place = 0; place < RING_MAX_READERS; place++) {
		const struct listener *listener = &audience->places[place];

		if (listener->cursor) {
			audience->lines[readers->count] = listener->line;
			readers->cursors[readers->count++] = listener->cursor;
		}
	}
}

static void dismiss(struct audience *audience, struct listener *listener)
{
	if (!listener->cursor)
		return;

	readiness_remove(audience->readiness, listener->line);
	listener_close(listener);
	list_readers(audience);
}

/* Returns 1 if it has taken the line. A letter may come twice. */
static int admit(struct audience *audience, const struct letter *letter, struct letter_fds fds,
                 struct error *error)
{
	struct listener *listener = &audience->places[letter->place % RING_MAX_READERS];
	uint32_t tag = FIRST_LINE_TAG + (uint32_t)(listener - audience->places);
	void *cursor;

	if (letter->id <= listener->who.id)
		return 0;

	dismiss(audience, listener);
	cursor = mmap(NULL, sizeof(struct ring_cursor), PROT_READ | PROT_WRITE, MAP_SHARED,
	              fds.cursor, 0);
	if (cursor == MAP_FAILED)
		return error_errno(error, errno, "cannot map a new reader's cursor");
	if (readiness_add(audience->readiness, fds.line, tag, error) < 0) {
		munmap(cursor, sizeof(struct ring_cursor));
		return -1;
	}

	*listener = (struct listener){ *letter, fds.line, cursor };
	list_readers(audience);
	return 1;
}

static int read_letters(struct audience *audience, struct error *error)
{
	struct letter_fds fds;
	struct letter letter;
	int r;

	while ((r = mailbox_receive(audience->mailbox, &letter, &fds, error)) == MAILBOX_LETTER) {
		r = admit(audience, &letter, fds, error);
		close(fds.cursor);
		if (r <= 0)
			close(fds.line);
		if (r < 0)
			return -1;
	}
	if (r == MAILBOX_ENDED)
		readiness_remove(audience->readiness, audience->mailbox);
	return r < 0 ? -1 : 0;
}

static void read_lines(struct audience *audience)
{
	struct epoll_event events[FIRST_LINE_TAG + RING_MAX_READERS + 1];
	int n_events = epoll_wait(audience->readiness->fd, events, ARRAY_SIZE(events), 0);

	for (int i = 0; i < n_events; i++) {
		struct listener *listener;

		if (events[i].data.u32 < FIRST_LINE_TAG)
			continue;
		listener = &audience->places[events[i].data.u32 - FIRST_LINE_TAG];
		if (events[i].events != EPOLLIN || !ring_line_drain(listener->line))
			dismiss(audience, listener);
	}
}

/* The daemon takes a letter back only after the roster has lost its reader, or to send it again. */
int audience_update(struct audience *audience, struct error *error)
{
	const struct ring_header *header = audience->ring->header;
	int r;

	audience->roster_number = header->roster_number;
	r = read_letters(audience, error);
	read_lines(audience);

	audience->is_whole = true;
	for (unsigned place = 0; place < RING_MAX_READERS; place++)
		audience->is_whole &= header->roster[place] <= audience->places[place].who.id;
	if (!audience->is_whole)
		ring_line_wake(audience->own_line);
	return r;
}

void audience_wake(struct audience *audience)
{
	for (unsigned i = 0; i < audience->readers.count; i++)
		ring_cursor_wake(audience->readers.cursors[i], audience->lines[i], 0);
}

size_t audience_count(const struct audience *audience)
{
	size_t count = 0;

	for (unsigned i = 0; i < audience->readers.count; i++) {
		const struct ring_cursor *cursor = audience->readers.cursors[i];

		count += cursor->is_admitted && cursor->next != RING_NO_MORE;
	}
	return count;
}

void audience_blame(const struct audience *audience, struct error *error)
{
	const struct ring *ring = audience->ring;
	const struct listener *worst = NULL;
	uint64_t most_held = 0, most_unread = 0;

	for (const struct listener *each = audience->places;
	     each < audience->places + RING_MAX_READERS; each++) {
		uint64_t n_held = each->cursor ? ring_cursor_count_held(each->cursor, ring) : 0;
		uint64_t n_unread = each->cursor && !ring->settings.drops_oldest
		                            ? ring_cursor_count_unread(each->cursor, ring)
		                            : 0;

		if (n_held + n_unread > most_held + most_unread) {
			worst = each;
			most_held = n_held;
			most_unread = n_unread;
		}
	}
	if (worst)
		error_append(error,
		             "; the reader with pid %u (%s, uid %u) holds %" PRIu64
		             " and has yet to read %" PRIu64,
		             worst->who.pid, text_quote(worst->who.command).chars, worst->who.uid,
		             most_held, most_unread);
	if (!audience->is_whole)
		error_append(error, "; the daemon has yet to pass a new reader on");
}
