/*
 * A name's source: a JSON object that says which files were loaded, and with which of the options
 * that change the weights. Two loads with matching sources give the same tensors.
 */
#pragma once

#include <jansson.h>

#include "client/files/checkpoint.h"
#include "src/device/device.h"

/*
 * @path is the one that the checkpoint was opened by, or its descriptor's name. The text fits
 * WIRE_MAX_SOURCE_BYTES.
 */
int source_new(const char *path, const struct checkpoint *checkpoint,
               const tcopy_load_options *options, const struct device_id *device, json_t **sourcep,
               struct error *error);

/* Appends each difference to the message of @differences, and says whether there is none. */
bool source_matches(const json_t *loaded, const json_t *wanted, struct error *differences);
