/* For the tests of loading and saving. */
#pragma once

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

#define ENTRY(key, dtype, shape, offsets) \
	"\"" key "\":{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"
#define PAIR "{" ENTRY("w", "F32", "2", "0,8") "}"

extern const float counting[6];

/* These load to the device under test. */
tcopy_status load(const char *path, const char *name, tcopy_dtype dtype);
tcopy_status load_with(const char *path, const char *name, tcopy_load_options options);

/* Saves a bundle with its metadata, as "out.SafeTensors". */
const struct file *save_and_read(const char *name);

/* Each key of the bundle, its first value, and then the metadata: "w=0 b=2 format:pt". */
const char *summarise(const char *name);

void text_write(const char *path, const char *text);
