/*
 * A writer carries on the sequence until the test is over, and then closes the channel. A frame's
 * pattern needs its number in advance, so only one thread commits, and a second only discards.
 */
#include <inttypes.h>

#include "tests/chaos/member.h"
#include "tests/chaos/pattern.h"
#include "tests/chaos/peek.h"

/* One more than can be held while a reader is stopped with a frame in each thread's hand. */
#define N_SLOTS (((N_ROLES - 1) * MAX_KEPT_FRAMES + 1) * MAX_THREADS + 1)

struct writer {
	struct member member;
	tcopy_channel *channel;
	uint8_t *arrays; /* that it sends, on the channel's device */
};

/* A thread that sleeps in a call takes the descriptor's wakes, so only a lone thread polls. */
static int64_t choose_timeout(struct member *member)
{
	if (member->polls && !member->has_two_threads && actor_chance(&member->actor, 2))
		return 0;
	return actor_chance(&member->actor, 8) ? 1 : TCOPY_FOREVER;
}

static bool must_try_again(struct writer *writer, tcopy_status status, int64_t timeout_ms)
{
	if (status != TCOPY_ERROR_TIMEOUT || timeout_ms == TCOPY_FOREVER) {
		member_require(&writer->member, status, "a write or a send");
		return false;
	}
	if (timeout_ms == 0)
		await_readable(tcopy_channel_fd(writer->channel));
	return true;
}

static tcopy_frame *write_frame(struct writer *writer, const struct pattern *pattern)
{
	int64_t timeout_ms = choose_timeout(&writer->member);
	tcopy_frame *frame;

	while (must_try_again(writer,
	                      tcopy_channel_write(writer->channel, pattern->tensors,
	                                          pattern->n_tensors, &pattern->options, timeout_ms,
	                                          &frame),
	                      timeout_ms))
		;
	for (size_t i = 0; i < pattern->n_tensors; i++)
		pattern_fill(pattern, &writer->member.actor, i,
		             tcopy_frame_describe(frame)->tensors[i].data);
	member_dawdle(&writer->member);
	return frame;
}

static uint64_t send_frame(struct writer *writer, const struct pattern *pattern)
{
	int64_t timeout_ms = choose_timeout(&writer->member);
	tcopy_frame_input inputs[PATTERN_MAX_TENSORS];
	tcopy_array arrays[PATTERN_MAX_TENSORS];
	uint64_t sequence;

	for (size_t i = 0; i < pattern->n_tensors; i++) {
		const tcopy_frame_tensor *tensor = &pattern->tensors[i];

		arrays[i] = (tcopy_array){ .size = sizeof(tcopy_array),
			                   .data = writer->arrays + i * PATTERN_MAX_TENSOR_BYTES,
			                   .dtype = tensor->dtype,
			                   .rank = tensor->rank,
			                   .shape = tensor->shape,
			                   .device = writer->member.actor.device };
		pattern_fill(pattern, &writer->member.actor, i, arrays[i].data);
		inputs[i] = (tcopy_frame_input){ tensor->key, { .array = &arrays[i] } };
	}
	while (must_try_again(writer,
	                      tcopy_channel_send(writer->channel, inputs, pattern->n_tensors,
	                                         &pattern->options, timeout_ms, &sequence),
	                      timeout_ms))
		;
	return sequence;
}

/* Its pattern is wrong for any frame that a reader can get. */
static void discard_frame(struct writer *writer)
{
	struct pattern pattern;

	pattern_init(&pattern, random_next(&writer->member.actor.random) | UINT64_C(1) << 63);
	tcopy_frame_release(write_frame(writer, &pattern));
	writer->member.stream->n_discarded++;
}

static void *keep_discarding(void *argument)
{
	struct writer *writer = argument;

	while (!writer->member.actor.ledger->is_over) {
		discard_frame(writer);
		usleep(200);
	}
	return NULL;
}

static void commit_frame(struct writer *writer, uint64_t expected)
{
	struct member *member = &writer->member;
	struct pattern pattern;
	uint64_t sequence;

	pattern_init(&pattern, expected);
	member->stream->n_begun = expected + 1;
	if (actor_chance(&member->actor, 2))
		sequence = send_frame(writer, &pattern);
	else
		MUST(member, tcopy_frame_commit(write_frame(writer, &pattern), &sequence));
	if (sequence != expected)
		fail("frame %" PRIu64 " of '%s' was committed as %" PRIu64, expected, member->name,
		     sequence);

	/* On a GPU a commit takes effect later, and may die with its writer. */
	if (member->is_on_host)
		member->stream->n_committed = sequence + 1;
	++*member->n_frames;
}

/* Returns the number of its first frame. */
static uint64_t take_over(struct writer *writer)
{
	struct member *member = &writer->member;
	struct actor *actor = &member->actor;
	tcopy_channel_options options = { .size = sizeof(options),
		                          .slots = N_SLOTS,
		                          .slot_bytes = PATTERN_SLOT_BYTES,
		                          .device = actor->device,
		                          .on_full = member->on_full };
	tcopy_channel_info info = { .size = sizeof(info) };

	do
		actor->era = actor->ledger->era;
	while (!TRY(actor,
	            tcopy_channel_create(actor->client, member->name, &options, &writer->channel)));

	MUST(member, tcopy_channel_describe(writer->channel, &info));
	if (info.n_frames < member->stream->n_committed || info.n_frames > member->stream->n_begun)
		fail("a writer of '%s' starts at frame %" PRIu64 ", not from %" PRIu64
		     " to %" PRIu64,
		     member->name, info.n_frames, member->stream->n_committed,
		     member->stream->n_begun);
	return info.n_frames;
}

void member_write(struct member *member)
{
	struct writer writer = { .member = *member }, second;
	struct actor *actor = &writer.member.actor;
	uint64_t sequence = take_over(&writer);
	bool has_second = member->has_two_threads;
	pthread_t thread;

	writer.arrays = own_memory_new(actor->device, PATTERN_SLOT_BYTES);
	if (!writer.arrays)
		fail("out of memory");
	second = writer;
	second.member.actor.random.state = random_next(&actor->random);
	if (has_second)
		thread = start_thread(keep_discarding, &second);

	while (!actor->ledger->is_over) {
		if (actor_chance(actor, 10))
			discard_frame(&writer);
		commit_frame(&writer, sequence++);
	}
	if (has_second)
		pthread_join(thread, NULL);

	/* With no discard after it, even a channel that drops must deliver this one. */
	commit_frame(&writer, sequence);
	MUST(member, tcopy_channel_close(writer.channel));
	tcopy_channel_free(writer.channel);
	own_memory_free(actor->device, writer.arrays);
}
