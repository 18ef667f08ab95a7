#include "tests/fuzz/steps.h"

#include <stdlib.h>
#include <string.h>

#include "proto/arena.h"

#define STEP_HEADER_BYTES 3
#define MAX_STEPS 64
#define MAX_GROWTH_BYTES 48

struct mutation {
	struct arena arena;
	unsigned seed;
};

bool step_take(const uint8_t **input, size_t *n_bytes, struct step *step)
{
	const uint8_t *header = *input;

	if (*n_bytes < STEP_HEADER_BYTES)
		return false;

	*step = (struct step){ header[0], header + STEP_HEADER_BYTES,
		               MIN(header[1] + 256U * header[2], *n_bytes - STEP_HEADER_BYTES) };
	*input += STEP_HEADER_BYTES + step->n_bytes;
	*n_bytes -= STEP_HEADER_BYTES + step->n_bytes;
	return true;
}

/* Of the types that the schemas have. */
static size_t value_size(const ProtobufCFieldDescriptor *field)
{
	switch (field->type) {
	case PROTOBUF_C_TYPE_BYTES:
		return sizeof(ProtobufCBinaryData);
	case PROTOBUF_C_TYPE_MESSAGE:
		return sizeof(void *);
	case PROTOBUF_C_TYPE_INT64:
	case PROTOBUF_C_TYPE_UINT64:
	case PROTOBUF_C_TYPE_FIXED64:
		return sizeof(uint64_t);
	default:
		return sizeof(uint32_t);
	}
}

static void *member(ProtobufCMessage *message, unsigned offset)
{
	return (char *)message + offset;
}

static bool is_unchosen(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF &&
	       *(uint32_t *)member(message, field->quantifier_offset) != field->id;
}

void message_visit(ProtobufCMessage *message, value_visitor *visit, void *context)
{
	for (unsigned i = 0; message && i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
		char *values = member(message, field->offset);
		size_t count = !is_unchosen(message, field);

		if (field->label == PROTOBUF_C_LABEL_REPEATED) {
			count = *(size_t *)member(message, field->quantifier_offset);
			values = *(char **)values;
		}
		for (size_t k = 0; k < count; k++) {
			void *value = values + k * value_size(field);

			if (field->type == PROTOBUF_C_TYPE_MESSAGE)
				message_visit(*(ProtobufCMessage **)value, visit, context);
			else
				visit(field, value, context);
		}
	}
}

static size_t below(struct mutation *mutation, size_t bound)
{
	return (size_t)rand_r(&mutation->seed) % bound;
}

/* Zeroed after the bytes that it copies. */
static void *enlarge(struct mutation *mutation, const void *old, size_t n_old, size_t n_bytes)
{
	void *bytes = arena_allocate(&mutation->arena, n_bytes + 1);

	REQUIRE(bytes);
	memset(bytes, 0, n_bytes);
	return n_old ? memcpy(bytes, old, n_old) : bytes;
}

static uint64_t mutate_number(struct mutation *mutation, uint64_t number)
{
	switch (below(mutation, 6)) {
	case 0:
		return below(mutation, 6);
	case 1:
		return below(mutation, 33);
	case 2:
		return (UINT64_C(1) << below(mutation, 64)) + below(mutation, 3) - 1;
	case 3:
		return number + below(mutation, 5) - 2;
	case 4:
		return -number;
	default:
		LLVMFuzzerMutate((uint8_t *)&number, sizeof(number), sizeof(number));
		return number;
	}
}

static void mutate_bytes(struct mutation *mutation, ProtobufCBinaryData *bytes)
{
	size_t max_bytes = bytes->len + MAX_GROWTH_BYTES;

	bytes->data = enlarge(mutation, bytes->data, bytes->len, max_bytes);
	bytes->len = below(mutation, 8) ? LLVMFuzzerMutate(bytes->data, bytes->len, max_bytes) : 0;
}

/* Gives the element to change next, or NULL if the change was to the list. */
static void *mutate_list(struct mutation *mutation, char **values, size_t *count, size_t size)
{
	size_t choice = *count ? below(mutation, 6) : 0;

	if (choice == 1) {
		--*count;
		return NULL;
	}
	if (choice != 0)
		return *values + below(mutation, *count) * size;

	*values = enlarge(mutation, *values, *count * size, (*count + 1) * size);
	if (*count > 0)
		memcpy(*values + *count * size, *values + below(mutation, *count) * size, size);
	return (*count)++ ? NULL : *values;
}

static void mutate_message(struct mutation *mutation, const ProtobufCMessageDescriptor *type,
                           ProtobufCMessage **messagep)
{
	const ProtobufCFieldDescriptor *field;
	ProtobufCMessage *message = *messagep;
	void *value;

	if (!message) {
		message = *messagep = enlarge(mutation, NULL, 0, type->sizeof_message);
		protobuf_c_message_init(type, message);
	}
	if (type->n_fields == 0)
		return;

	/* Changing the kind throws the rest away, so it is rare. */
	do
		field = &type->fields[below(mutation, type->n_fields)];
	while (is_unchosen(message, field) && below(mutation, 4 * (size_t)type->n_fields) != 0);

	value = member(message, field->offset);
	if (is_unchosen(message, field)) {
		*(uint32_t *)member(message, field->quantifier_offset) = field->id;
		memset(value, 0, value_size(field));
	} else if (field->label == PROTOBUF_C_LABEL_REPEATED) {
		value = mutate_list(mutation, value, member(message, field->quantifier_offset),
		                    value_size(field));
	}

	if (!value)
		return;
	if (field->type == PROTOBUF_C_TYPE_MESSAGE)
		mutate_message(mutation, field->descriptor, value);
	else if (field->type == PROTOBUF_C_TYPE_BYTES)
		mutate_bytes(mutation, value);
	else if (field->type == PROTOBUF_C_TYPE_BOOL)
		*(protobuf_c_boolean *)value = !*(protobuf_c_boolean *)value;
	else if (value_size(field) == sizeof(uint64_t))
		*(uint64_t *)value = mutate_number(mutation, *(uint64_t *)value);
	else
		*(uint32_t *)value = (uint32_t)mutate_number(mutation, *(uint32_t *)value);
}

static void mutate_step(struct mutation *mutation, const ProtobufCMessageDescriptor *type,
                        struct step *step)
{
	ProtobufCBinaryData bytes = { step->n_bytes, (uint8_t *)step->bytes };
	struct error error;
	ProtobufCMessage *message = arena_decode(&mutation->arena, type, step->bytes, step->n_bytes,
	                                         &error);

	if (!message || below(mutation, 16) == 0) {
		mutate_bytes(mutation, &bytes);
	} else {
		mutate_message(mutation, type, &message);
		bytes.data = enlarge(mutation, NULL, 0,
		                     protobuf_c_message_get_packed_size(message));
		bytes.len = protobuf_c_message_pack(message, bytes.data);
	}
	*step = (struct step){ step->control, bytes.data, bytes.len };
}

static size_t write_steps(const struct step *steps, size_t count, uint8_t *output, size_t max_bytes)
{
	size_t n_bytes = 0;

	for (const struct step *step = steps; step < steps + count; step++) {
		if (n_bytes + STEP_HEADER_BYTES + step->n_bytes > max_bytes)
			break;
		output[n_bytes++] = step->control;
		output[n_bytes++] = (uint8_t)step->n_bytes;
		output[n_bytes++] = (uint8_t)(step->n_bytes >> 8);
		memcpy(output + n_bytes, step->bytes, step->n_bytes);
		n_bytes += step->n_bytes;
	}
	return n_bytes;
}

size_t steps_mutate(const ProtobufCMessageDescriptor *type, uint8_t *input, size_t n_bytes,
                    size_t max_bytes, unsigned seed)
{
	struct mutation mutation = { .seed = seed };
	const uint8_t *rest = enlarge(&mutation, input, n_bytes, n_bytes);
	struct step steps[MAX_STEPS + 1] = { { .bytes = rest } };
	struct step *step, other;
	size_t count = 0;

	while (count < MAX_STEPS && step_take(&rest, &n_bytes, &steps[count]))
		count++;
	count = MAX(count, 1);
	step = &steps[below(&mutation, count)];
	other = steps[below(&mutation, count)];

	switch (below(&mutation, 12)) {
	case 0:
		memmove(step, step + 1, (size_t)(steps + --count - step) * sizeof(*step));
		break;
	case 1:
		memmove(step + 1, step, (size_t)(steps + count++ - step) * sizeof(*step));
		*step = other;
		break;
	case 2:
		step->control ^= 1U << below(&mutation, 8);
		break;
	default:
		mutate_step(&mutation, type, step);
	}
	n_bytes = write_steps(steps, count, input, max_bytes);
	arena_deinit(&mutation.arena);
	return n_bytes;
}
