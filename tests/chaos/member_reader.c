/*
 * A reader's threads share one place in the channel, and check each frame when it comes and again
 * before they let it go. Between them, the frames and their counts of drops must account for every
 * sequence number exactly once, from the subscription to the end of the stream.
 */
#include <inttypes.h>

#include "tests/chaos/member.h"
#include "tests/chaos/pattern.h"

/* A frame and those that were dropped just before it. */
struct span {
	uint64_t begin, end;
};

/* It is open, or has mappings, or both or neither. */
struct kept_frame {
	uint64_t sequence;
	tcopy_frame *frame;
	tcopy_mapping *mappings[PATTERN_MAX_TENSORS];
	bool is_private;
};

struct reader {
	struct member member;
	tcopy_reader *reader;
	struct tally *tally;
	struct kept_frame kept[MAX_KEPT_FRAMES];
};

struct tally {
	pthread_mutex_t lock;
	uint64_t end;
	/* What one thread has passed over, and so must be the next that the other counts. */
	struct span gap;
	const struct reader *overtaker; /* NULL if there is no gap */
};

static bool tally_add(struct tally *tally, const struct reader *reader, struct span span)
{
	if (tally->overtaker && tally->overtaker != reader) {
		tally->overtaker = NULL;
		return span.begin == tally->gap.begin && span.end == tally->gap.end;
	}
	if (span.begin > tally->end && reader->member.has_two_threads && !tally->overtaker) {
		tally->gap = (struct span){ tally->end, span.begin };
		tally->overtaker = reader;
	} else if (span.begin != tally->end) {
		return false;
	}
	tally->end = span.end;
	return true;
}

static struct span span_of(const tcopy_frame *frame)
{
	const tcopy_frame_contents *contents = tcopy_frame_describe(frame);

	return (struct span){ contents->sequence - contents->n_dropped, contents->sequence + 1 };
}

static void count(struct reader *reader, const tcopy_frame *frame)
{
	const tcopy_frame_contents *contents = tcopy_frame_describe(frame);
	struct member *member = &reader->member;
	uint64_t known = member->stream->n_committed;

	pthread_mutex_lock(&reader->tally->lock);
	if ((member->on_full == TCOPY_BLOCK && contents->n_dropped > 0) ||
	    !tally_add(reader->tally, reader, span_of(frame)))
		fail("frame %" PRIu64 " of '%s' came with %" PRIu64 " dropped, when %" PRIu64
		     " was due",
		     contents->sequence, member->name, contents->n_dropped, reader->tally->end);
	pthread_mutex_unlock(&reader->tally->lock);

	while (known <= contents->sequence &&
	       !atomic_compare_exchange_weak(&member->stream->n_committed, &known,
	                                     contents->sequence + 1))
		;
	member->stream->n_received++;
	member->stream->n_dropped += contents->n_dropped;
	++*member->n_frames;
}

/* What is written to a private mapping must show in no other frame. */
static void check_and_let_go(struct reader *reader, struct kept_frame *kept)
{
	struct actor *actor = &reader->member.actor;
	struct pattern pattern;

	if (!kept->frame && !kept->mappings[0])
		return;

	pattern_init(&pattern, kept->sequence);
	if (kept->mappings[0])
		pattern_check_mappings(&pattern, actor, kept->mappings, "the mapping of frame");
	for (size_t i = 0; kept->is_private && i < pattern.n_tensors; i++)
		if (pattern.n_bytes[i] > 0 && actor_chance(actor, 2))
			memset(tcopy_mapping_data(kept->mappings[i]), 0, pattern.n_bytes[i]);
	if (kept->frame)
		pattern_check_frame(&pattern, actor, kept->frame, "the held frame");

	tcopy_frame_release(kept->frame);
	for (size_t i = 0; i < pattern.n_tensors; i++)
		tcopy_unmap(kept->mappings[i]);
	*kept = (struct kept_frame){ 0 };
	reader->member.stream->n_rechecked++;
}

static void keep(struct reader *reader, tcopy_frame *frame)
{
	struct member *member = &reader->member;
	struct kept_frame *kept =
		&reader->kept[random_next(&member->actor.random) % MAX_KEPT_FRAMES];

	check_and_let_go(reader, kept);
	kept->sequence = tcopy_frame_describe(frame)->sequence;
	kept->frame = frame;
	if (actor_chance(&member->actor, 3))
		return;

	kept->is_private = member->is_on_host && actor_chance(&member->actor, 2);
	MUST(member, tcopy_frame_map(frame, kept->is_private, kept->mappings));
	if (actor_chance(&member->actor, 2)) {
		tcopy_frame_release(frame);
		kept->frame = NULL;
	}
}

static void use(struct reader *reader, tcopy_frame *frame)
{
	struct pattern pattern;

	count(reader, frame);
	pattern_init(&pattern, tcopy_frame_describe(frame)->sequence);
	pattern_check_frame(&pattern, &reader->member.actor, frame, "frame");
	if (actor_chance(&reader->member.actor, 8))
		keep(reader, frame);
	else
		tcopy_frame_release(frame);
	member_dawdle(&reader->member);
}

/* NULL at the end of the stream. */
static tcopy_frame *receive(struct reader *reader)
{
	struct member *member = &reader->member;
	int64_t timeout_ms = actor_chance(&member->actor, 8) ? 1 : TCOPY_FOREVER;
	tcopy_status status;
	tcopy_frame *frame;
	int fd = -1;

	if (member->polls && actor_chance(&member->actor, 2)) {
		MUST(member, tcopy_reader_fd(reader->reader, &fd));
		timeout_ms = 0;
	}
	do {
		if (fd >= 0)
			await_readable(fd);
		status = tcopy_reader_receive(reader->reader, timeout_ms, &frame);
	} while (status == TCOPY_ERROR_TIMEOUT && timeout_ms != TCOPY_FOREVER);

	if (status == TCOPY_ERROR_DISCONNECTED && member->actor.ledger->is_over &&
	    tcopy_reader_has_ended(reader->reader))
		return NULL;
	member_require(member, status, "a receive");
	return frame;
}

static void *read_to_the_end(void *argument)
{
	struct reader *reader = argument;
	tcopy_frame *frame;

	while ((frame = receive(reader)))
		use(reader, frame);
	for (size_t i = 0; i < MAX_KEPT_FRAMES; i++)
		check_and_let_go(reader, &reader->kept[i]);
	return NULL;
}

/* Its frames start with one that was not committed before the call, nor later than just after it.
 */
static void subscribe(struct reader *reader)
{
	tcopy_subscribe_options options = { .size = sizeof(options), .timeout_ms = TCOPY_FOREVER };
	struct member *member = &reader->member;
	struct actor *actor = &member->actor;
	/* The count that the daemon goes by may lag one commit. */
	uint64_t earliest = MAX(member->stream->n_committed, 1) - 1;
	tcopy_channel_info info = { .size = sizeof(info) };
	tcopy_frame *first;

	do
		actor->era = actor->ledger->era;
	while (!TRY(actor,
	            tcopy_subscribe(actor->client, member->name, &options, &reader->reader)));
	MUST(member, tcopy_reader_describe(reader->reader, &info));

	MUST(member, tcopy_reader_receive(reader->reader, TCOPY_FOREVER, &first));
	reader->tally->end = span_of(first).begin;
	if (reader->tally->end < earliest || reader->tally->end > info.n_frames)
		fail("a reader of '%s' starts at frame %" PRIu64 ", not from %" PRIu64
		     " to %" PRIu64,
		     member->name, reader->tally->end, earliest, info.n_frames);
	use(reader, first);
}

void member_read(struct member *member)
{
	struct tally tally = { .lock = PTHREAD_MUTEX_INITIALIZER };
	struct reader reader = { .member = *member, .tally = &tally }, second = reader;
	bool has_second = member->has_two_threads;
	pthread_t thread;

	subscribe(&reader);
	second.reader = reader.reader;
	second.member.actor.random.state = random_next(&reader.member.actor.random);
	if (has_second)
		thread = start_thread(read_to_the_end, &second);
	read_to_the_end(&reader);
	if (has_second)
		pthread_join(thread, NULL);

	if (tally.overtaker)
		fail("frame %" PRIu64 " of '%s' never came", tally.gap.begin, member->name);
	if (tally.end != member->stream->n_begun)
		fail("'%s' ended after %" PRIu64 " of its %" PRIu64 " frames", member->name,
		     tally.end, member->stream->n_begun);
	tcopy_reader_free(reader.reader);
}
