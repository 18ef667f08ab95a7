/* Which file of a Hugging Face folder stands for its weights. */
#pragma once

#include "src/base/error.h"

/* Gives the name of an index or of a safetensors file, which the caller frees. */
int folder_choose(const char *path, char **namep, struct error *error);
