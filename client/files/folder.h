/*
 * Which file of a Hugging Face folder stands for its weights: the one that transformers or
 * diffusers would take. Where they would take none, it is the only file that can be the model.
 */
#pragma once

#include "client/files/config.h"

/*
 * Gives the name of an index or of a safetensors file, which the caller frees. @variant may be
 * NULL.
 */
int folder_choose(const char *path, const struct config *config, const char *variant, char **namep,
                  struct error *error);

/* Whether a file's name is one under which those libraries save a model, or a part of one. */
bool folder_is_model_name(const char *name);
