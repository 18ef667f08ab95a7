/* Everything that a program holds, so that stale handles are refused and leaks reported. */
#include <search.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/standin/standin.h"

static void *objects;

static int compare(const void *a, const void *b)
{
	return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *object_new(enum object_kind kind, size_t n_bytes)
{
	struct object *object = standin_allocate(n_bytes);

	*object = (struct object){ kind, context_current() };
	if (!tsearch(object, &objects, compare))
		standin_abort("out of host memory");
	return object;
}

void object_free(void *object)
{
	tdelete(object, &objects, compare);
	free(object);
}

bool object_is(const void *pointer, enum object_kind kind)
{
	return tfind(pointer, &objects, compare) && ((const struct object *)pointer)->kind == kind;
}

static void count_leak(const void *node, VISIT visit, void *counts)
{
	const struct object *object = *(const struct object *const *)node;

	/* Code may stay loaded for as long as its context is retained. */
	if (object->kind == OBJECT_MODULE && object->context->n_retained)
		return;
	if (visit == postorder || visit == leaf)
		((unsigned *)counts)[object->kind]++;
}

bool objects_report_leaks(void)
{
	static const char *const makers[OBJECT_KIND_COUNT] = {
		[OBJECT_STREAM] = "cuStreamCreate",
		[OBJECT_EVENT] = "cuEventCreate",
		[OBJECT_MODULE] = "cuModuleLoadData",
		[OBJECT_HANDLE] = "cuMemCreate or cuMemImportFromShareableHandle",
		[OBJECT_RESERVATION] = "cuMemAddressReserve",
		[OBJECT_MAPPING] = "cuMemMap",
		[OBJECT_ALLOCATION] = "cuMemAlloc",
		[OBJECT_POOLED] = "cuMemAllocAsync",
		[OBJECT_MANAGED] = "cuMemAllocManaged",
		[OBJECT_IMPORT] = "cuIpcOpenMemHandle",
		[OBJECT_PINNED] = "cuMemHostAlloc",
		[OBJECT_REGISTERED] = "cuMemHostRegister",
		[OBJECT_CAPTURE] = "cuStreamBeginCapture",
		[OBJECT_GRAPH] = "cuStreamEndCapture",
		[OBJECT_EXECUTABLE] = "cuGraphInstantiate",
	};
	unsigned counts[OBJECT_KIND_COUNT] = { 0 };
	bool leaked = false;

	twalk_r(objects, count_leak, counts);
	for (size_t kind = 0; kind < OBJECT_KIND_COUNT; kind++) {
		if (counts[kind])
			fprintf(stderr, "CUDA stand-in, process %d: leaked %u from %s\n",
			        (int)getpid(), counts[kind], makers[kind]);
		leaked |= counts[kind] > 0;
	}
	return leaked;
}
