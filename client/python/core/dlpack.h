/* DLPack's C interface. */
#pragma once

#include "client/python/core/memory.h"

/* The layouts and names that DLPack 1 lays down. */
#define DL_MAJOR 1
#define DL_MINOR 1
#define DL_CPU 1
#define DL_READ_ONLY 1
#define DL_IS_COPIED 2

struct dl_tensor {
	void *data;
	int32_t device_type, device_id;
	int32_t rank;
	uint8_t code, bits;
	uint16_t lanes;
	int64_t *shape, *strides;
	uint64_t byte_offset;
};

struct dl_legacy {
	struct dl_tensor tensor;
	void *context;
	void (*deleter)(struct dl_legacy *self);
};

struct dl_versioned {
	uint32_t major, minor;
	void *context;
	void (*deleter)(struct dl_versioned *self);
	uint64_t flags;
	struct dl_tensor tensor;
};

/* A library's functions for its own arrays. Each needs the GIL, and raises if it returns -1. */
struct dl_exchange {
	uint32_t major, minor;
	const struct dl_exchange *earlier;
	void *allocate, *export;
	int (*import)(struct dl_versioned *managed, PyObject **array);
	int (*describe)(PyObject *array, struct dl_tensor *tensor); /* it may be NULL */
};

/* Gives one of that library's arrays, which takes @memory's mapping. @type has no layout yet. */
PyObject *dlpack_give(const struct dl_exchange *exchange, struct dl_tensor type,
                      struct memory *memory);
