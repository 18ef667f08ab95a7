/* tcopy downloads nothing, but users give it what they give from_pretrained(). */
#pragma once

#include "src/base/error.h"

/* For a @path that does not exist. Fails, with the way to load it, if it could be a hub's model. */
int hub_refuse_id(const char *path, struct error *error);
