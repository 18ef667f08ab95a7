/*
 * A sharded model. Its index, in JSON, has a "weight_map" from each key to the safetensors file
 * that holds it. The index decides: what it does not name, in a shard or beside one, is ignored.
 */
#pragma once

#include "client/files/checkpoint.h"

/* Adds the shards to an empty checkpoint, and their tensors in the order of the index. */
int shards_list(struct checkpoint *checkpoint, const char *index_path, struct meter *meter,
                struct error *error);

/* Only the name is judged. It may be a link to anywhere, as those of the hub's cache are. */
bool shards_name_stays_in_folder(const char *name);
