/*
 * An input that is a list of steps. Each is a control byte, a little-endian uint16 with a size, and
 * that many bytes, which are usually a protobuf message.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "tests/fuzz/fuzz.h"

struct step {
	uint8_t control;
	const uint8_t *bytes;
	size_t n_bytes;
};

/* Takes the next step off the input, if there is one. */
bool step_take(const uint8_t **input, size_t *n_bytes, struct step *step);

/* As LLVMFuzzerCustomMutator(). Most changes leave the message one of @type. */
size_t steps_mutate(const ProtobufCMessageDescriptor *type, uint8_t *input, size_t n_bytes,
                    size_t max_bytes, unsigned seed);

typedef void value_visitor(const ProtobufCFieldDescriptor *field, void *value, void *context);

/* Visits each number and each string of bytes, however deep. */
void message_visit(ProtobufCMessage *message, value_visitor *visit, void *context);
