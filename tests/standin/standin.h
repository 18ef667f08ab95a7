/*
 * What the parts of the stand-in driver share. One lock covers all its state: a driver call holds
 * it from start to end, unless it waits for a stream or a new context, and queued work runs inside
 * whichever call lets it.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#pragma GCC visibility push(default)
#include <cuda.h>

#if CUDA_VERSION < 12050
CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent);
#endif

/* How often this process has made a call, named without its version: "cuMemAlloc". */
uint64_t standin_count(const char *call);

/* Work queued on @stream after a hold cannot finish until the release. */
void standin_hold(void *stream);
void standin_release(void *stream);

/* In a forked child: runs the work that its parent had not finished, held work too. */
void standin_run_orphaned_work(void);
#pragma GCC visibility pop

#include "src/base/util.h"

#define N_GPUS 2
#define GRANULARITY ((size_t)(2 * MIB))
/* What fresh memory holds. */
#define POISON 0xa5

enum order {
	ORDER_EAGER,
	ORDER_LATE,
	ORDER_RANDOM,
};

/* From the environment, read by cuInit(). */
struct settings {
	enum order order;
	uint64_t seed;
	uint64_t generation;
	uint64_t memory_bytes;
	uint64_t context_ms, context_bytes;
	bool peer_access;
	bool rdma;
	bool leaks_fail;
	char taken_path[PATH_MAX], context_log_path[PATH_MAX]; /* empty if unset */
};

/* A GPU, which is also its primary context. */
struct CUctx_st {
	int physical; /* the same in every process, unlike the ordinal */
	unsigned n_retained;
	bool is_starting;      /* a thread is making the context */
	uint64_t n_bytes_used; /* by blocks */
	bool reaches_peer;
};

extern struct settings settings;
/* The fatal error that every call on a context returns from then on. */
extern CUresult sticky_result;

enum needs {
	NEEDS_NOTHING,
	NEEDS_INIT,
	NEEDS_CONTEXT,
	NEEDS_NO_CAPTURE, /* a context too, for a call that is potentially unsafe in a capture */
};

CUresult call_begin(const char *function, enum needs needs);
void call_end(const CUresult *admitted);

/* Whether this process was forked from one that had started the driver. */
bool standin_is_forked(void);

void standin_lock(void);
void standin_unlock(void);
/* Lets other threads call the driver until one of them calls standin_wake(). */
void standin_sleep(void);
void standin_wake(void);
/* Lets other threads call the driver for this long. */
void standin_pause(uint64_t n_microseconds);

/* Opens every driver call: locks until it returns, counts it, and returns early if it must fail. */
#define DRIVER_CALL(needs)                                                                  \
	__attribute__((cleanup(call_end))) CUresult admitted = call_begin(__func__, needs); \
	if (admitted != CUDA_SUCCESS)                                                       \
	return admitted

/* For what a real driver leaves undefined, and for the stand-in's own troubles. */
_Noreturn void standin_abort(const char *format, ...) PRINTF_LIKE(1);
/* For what kills a real context. Says what happened, and makes @result sticky. */
void standin_fault(CUresult result, const char *format, ...) PRINTF_LIKE(2);
/* Zeroed, and never NULL. */
void *standin_allocate(size_t n_bytes);

/* Reads CUDA_VISIBLE_DEVICES, and returns how many GPUs it leaves. */
int gpus_choose(void);
/* These return NULL if this process sees no such GPU. */
CUcontext gpu_by_ordinal(int ordinal);
CUcontext gpu_by_physical(int physical);
CUcontext context_current(void);

enum object_kind {
	OBJECT_STREAM,
	OBJECT_EVENT,
	OBJECT_MODULE,
	OBJECT_HANDLE,
	OBJECT_RESERVATION,
	OBJECT_MAPPING,
	OBJECT_ALLOCATION,
	OBJECT_POOLED,
	OBJECT_MANAGED,
	OBJECT_IMPORT,
	OBJECT_PINNED,
	OBJECT_REGISTERED,
	OBJECT_CAPTURE,
	OBJECT_GRAPH,
	OBJECT_EXECUTABLE,
	OBJECT_KIND_COUNT,
};

/* The start of everything that a program must give back. */
struct object {
	enum object_kind kind;
	CUcontext context;
};

/* Zeroed, but for the struct object at its start. */
void *object_new(enum object_kind kind, size_t n_bytes);
void object_free(void *object);
/* Whether @pointer, which may be anything, is a live object of that kind. */
bool object_is(const void *pointer, enum object_kind kind);
/* Prints what is still held, and returns whether there is any. */
bool objects_report_leaks(void);
