/* The smaller things that tcopy takes for granted. Each has a process, so one hides no other. */
#include <stdio.h>
#include <string.h>

#include "tests/gpu/probes/copy.h"
#include "tests/gpu/probes/pattern.h"
#include "tests/gpu/probes/probes.h"

#define N_STREAMS 3
#define RESULT_BYTES ((size_t)(4 * KIB))

static void granularity_needs_no_context(struct peer *parent UNUSED)
{
	CUcontext context;
	size_t granularity;

	context_load_driver();
	granularity = buffer_granularity();
	must(extra.cuCtxGetCurrent, &context);
	if (context)
		fail("the query made a context current");
	if (granularity == 0 || (granularity & (granularity - 1)))
		fail("%zu is not a power of two", granularity);
	printf("the granularity is %s\n", text_size(granularity).chars);
}

/* A buffer gives up its handle as soon as it is mapped. */
static void released_handle_keeps_memory(struct peer *parent UNUSED)
{
	struct buffer buffer;

	context_start();
	buffer = pattern_new_buffer(WAY_VMM, BUFFER_SMALL_BYTES, 1);
	buffer_unmap(&buffer);
	pattern_new_buffer(WAY_VMM, BUFFER_SMALL_BYTES, 2);
	buffer_import(&buffer);
	buffer_close_descriptor(&buffer);
	pattern_new_buffer(WAY_VMM, BUFFER_SMALL_BYTES, 3);
	pattern_expect_buffer(&buffer, 1, "memory held by a descriptor alone, then by a mapping");
}

static void export_by_ipc(struct peer *importer)
{
	struct buffer buffer;

	context_start();
	buffer = pattern_new_buffer(WAY_IPC, BUFFER_SMALL_BYTES, 0);
	buffer_send(importer, &buffer);
	peer_await(importer);
}

static void second_open_is_counted(struct peer *parent UNUSED)
{
	struct peer *exporter = peer_start("exporter", export_by_ipc);
	struct buffer second;
	struct buffer first;

	context_start();
	first = second = buffer_receive(exporter);
	buffer_import(&first);
	buffer_import(&second);
	if (first.address != second.address)
		fail("the two opens gave %#llx and %#llx", first.address, second.address);
	buffer_free(&first);
	pattern_expect_buffer(&second, 0, "a handle opened twice and closed once");
	buffer_free(&second);
	peer_kill(exporter);
}

static void exporter_cannot_open(struct peer *parent UNUSED)
{
	CUipcMemHandle handle;
	struct buffer buffer;
	CUdeviceptr address;
	CUresult result;

	context_start();
	buffer = pattern_new_buffer(WAY_IPC, BUFFER_SMALL_BYTES, 0);
	must(driver.cuIpcGetMemHandle, &handle, buffer.address);
	result = driver.cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
	if (result == CUDA_SUCCESS)
		fail("it opened at %#llx, for memory at %#llx", address, buffer.address);
	pattern_expect_buffer(&buffer, 0, "memory after a refused open");
	printf("an open in the exporter gives: %s\n", driver_result_text(result).chars);
}

static void initialise_again(struct peer *parent)
{
	CUresult result = driver.cuInit(0);

	peer_send(parent, &result, sizeof(result), -1);
}

static void forked_child_is_refused(struct peer *parent UNUSED)
{
	struct peer *child;
	CUresult result;

	context_start();
	child = peer_start("forked child", initialise_again);
	peer_receive(child, &result, sizeof(result));
	peer_join(child);
	if (result != CUDA_ERROR_NOT_INITIALIZED)
		fail("it gives: %s", driver_result_text(result).chars);
}

/* The one busy stream changes each time, so that waiting for another cannot hide a gap. */
static void context_event_covers_all_streams(struct peer *parent UNUSED)
{
	CUcontext context = context_start();
	CUevent event = context_new_event();
	struct buffer dst = buffer_new(WAY_IPC, buffer_large_bytes());
	struct buffer src = buffer_new(WAY_IPC, dst.n_bytes);
	struct copy copy = copy_of_bytes(dst.address, src.address, dst.n_bytes);
	CUstream streams[N_STREAMS] = { NULL };
	void *result;

	if (!driver.cuCtxRecordEvent) {
		puts("this driver has no cuCtxRecordEvent, so tcopy does not rely on it");
		return;
	}
	copy_load_kernels();
	must(driver.cuStreamCreate, &streams[1], CU_STREAM_DEFAULT);
	must(driver.cuStreamCreate, &streams[2], CU_STREAM_NON_BLOCKING);
	must(driver.cuMemHostAlloc, &result, RESULT_BYTES, 0);
	copy.n_repeats = COPY_LONG_REPEATS;

	for (uint32_t i = 0; i < N_STREAMS; i++) {
		pattern_write(src.address, RESULT_BYTES, i);
		memset(result, 0, RESULT_BYTES);
		copy.stream = streams[i];
		copy_queue(&copy);
		must(driver.cuMemcpyDtoHAsync, result, dst.address, RESULT_BYTES, streams[i]);
		must(driver.cuCtxRecordEvent, context, event);
		must(driver.cuEventSynchronize, event);
		pattern_expect_on_host(result, RESULT_BYTES, i,
		                       "a stream's result after the event");
	}
}

void probe_assumptions(void)
{
	static const struct {
		const char *claim;
		void (*check)(struct peer *parent);
	} assumptions[] = {
		{ "the granularity query needs no context", granularity_needs_no_context },
		{ "a mapped, exported VMM handle may be released", released_handle_keeps_memory },
		{ "a second IPC open in one context is counted", second_open_is_counted },
		{ "an IPC open in the exporter fails", exporter_cannot_open },
		{ "cuInit in a forked child says NOT_INITIALIZED", forked_child_is_refused },
		{ "cuCtxRecordEvent covers all streams", context_event_covers_all_streams },
	};
	struct peer *checkers[ARRAY_SIZE(assumptions)];
	struct text first_wrong = { "" };
	size_t n_wrong = 0;

	/* All at once, since starting CUDA is most of the time. */
	for (size_t i = 0; i < ARRAY_SIZE(assumptions); i++)
		checkers[i] = peer_start("checker", assumptions[i].check);

	for (size_t i = 0; i < ARRAY_SIZE(assumptions); i++) {
		const char *cause = peer_outcome(checkers[i]);

		printf("%s: %s\n", assumptions[i].claim, cause ? cause : "holds");
		if (cause && n_wrong++ == 0)
			text_append(&first_wrong, "\"%s\": %s", assumptions[i].claim, cause);
	}
	if (n_wrong > 0)
		fail("%zu of %zu assumptions failed, first %s", n_wrong, ARRAY_SIZE(assumptions),
		     first_wrong.chars);
	printf("all %zu assumptions hold\n", ARRAY_SIZE(assumptions));
}
