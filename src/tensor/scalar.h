/*
 * What a conversion means: the one definition, compiled for the host and for the GPU. Every fast
 * path must give these bits, NaNs included. Values are passed as their bits and only integer
 * arithmetic is used, so that the result does not depend on the caller's floating-point mode.
 */
#pragma once

#include "src/tensor/scalar_formats.h"

/* The parts of an element, each in the low bits. A real one's imaginary part is 0. */
struct scalar {
	uint64_t real, imaginary;
};

/* How an element is stored: its dtype, described by one part, and its flags. */
struct scalar_type {
	enum dtype part;
	enum dtype_kind kind; /* of a part, so never complex */
	uint32_t part_bits;
	bool is_complex;
	bool conjugates, negates;
};

/* These three fold to constants, which dtype.c's functions cannot. */

SCALAR_FUNCTION uint32_t scalar_size(enum dtype dtype)
{
#define X(id, number, name, size, kind) dtype == DTYPE_##id ? (size):
	return DTYPES(X) 1; // NOLINT(bugprone-branch-clone)
#undef X
}

SCALAR_FUNCTION enum dtype_kind scalar_kind(enum dtype dtype)
{
#define X(id, number, name, size, kind) dtype == DTYPE_##id ? DTYPE_KIND_##kind:
	return DTYPES(X) DTYPE_KIND_OPAQUE; // NOLINT(bugprone-branch-clone)
#undef X
}

SCALAR_FUNCTION enum dtype scalar_part(enum dtype dtype)
{
	return dtype == DTYPE_COMPLEX32    ? DTYPE_FLOAT16
	       : dtype == DTYPE_COMPLEX64  ? DTYPE_FLOAT32
	       : dtype == DTYPE_COMPLEX128 ? DTYPE_FLOAT64
	                                   : dtype;
}

SCALAR_FUNCTION struct scalar_type scalar_type_of(enum dtype dtype, bool conjugates, bool negates)
{
	enum dtype part = scalar_part(dtype);
	struct scalar_type type = {
		part,          scalar_kind(part),           8 * scalar_size(part),
		part != dtype, part != dtype && conjugates, negates
	};

	return type;
}

SCALAR_FUNCTION uint64_t scalar_part_mask(struct scalar_type type)
{
	return type.part_bits == 64 ? UINT64_MAX : (UINT64_C(1) << type.part_bits) - 1;
}

SCALAR_FUNCTION uint64_t scalar_sign_bit(struct scalar_type type)
{
	return UINT64_C(1) << (type.part_bits - 1);
}

/* From and to the bytes of an element, as two little-endian words with zeros after its end. */

SCALAR_FUNCTION struct scalar scalar_unpack(struct scalar_type type, uint64_t low, uint64_t high)
{
	struct scalar value = { low & scalar_part_mask(type),
		                type.part_bits == 64 ? high : low >> type.part_bits };

	return value;
}

SCALAR_FUNCTION void scalar_pack(struct scalar_type type, struct scalar value, uint64_t *low,
                                 uint64_t *high)
{
	*low = type.part_bits == 64 ? value.real : value.real | value.imaginary << type.part_bits;
	*high = type.part_bits == 64 ? value.imaginary : 0;
}

/* Applying the flags twice gives the same bits back. */
SCALAR_FUNCTION struct scalar scalar_apply_flags(struct scalar_type type, struct scalar value)
{
	if (type.negates && type.kind == DTYPE_KIND_FLOAT)
		value.real ^= scalar_sign_bit(type);
	else if (type.negates)
		value.real = (0 - value.real) & scalar_part_mask(type);
	if (type.is_complex && type.conjugates != type.negates)
		value.imaginary ^= scalar_sign_bit(type);
	return value;
}

/* An integer or a bool, extended to 64 bits. */
SCALAR_FUNCTION uint64_t scalar_extend(struct scalar_type from, uint64_t bits)
{
	if (from.kind == DTYPE_KIND_SIGNED)
		return (bits ^ scalar_sign_bit(from)) - scalar_sign_bit(from);
	return from.kind == DTYPE_KIND_BOOL ? bits != 0 : bits;
}

/* The float32 or float64, by @n_bits, that is nearest to an integer or a bool. */
SCALAR_FUNCTION uint64_t scalar_round_integer(struct scalar_type from, uint64_t bits,
                                              uint32_t n_bits)
{
	uint64_t value = scalar_extend(from, bits);
	uint64_t sign = from.kind == DTYPE_KIND_SIGNED ? value >> 63 : 0;

	return sign << (n_bits - 1) |
	       float_from_unsigned(sign ? 0 - value : value, n_bits == 64 ? 52 : 23,
	                           n_bits == 64 ? 1023 : 127);
}

SCALAR_FUNCTION uint32_t scalar_to_float32(struct scalar_type from, uint64_t bits)
{
	if (from.kind != DTYPE_KIND_FLOAT)
		return (uint32_t)scalar_round_integer(from, bits, 32);

	switch (from.part) {
	case DTYPE_FLOAT64:
		return float32_from_float64(bits);
	case DTYPE_FLOAT32:
		return (uint32_t)bits;
	case DTYPE_FLOAT16:
		return float32_from_float16((uint16_t)bits);
	case DTYPE_BFLOAT16:
		return float32_from_bfloat16((uint16_t)bits);
	case DTYPE_FLOAT8_E8M0FNU:
		return float32_from_exponent((uint32_t)bits);
	default:
		return float32_from_float8(float8_format_of(from.part), (uint32_t)bits);
	}
}

SCALAR_FUNCTION uint64_t scalar_to_float64(struct scalar_type from, uint64_t bits)
{
	if (from.kind != DTYPE_KIND_FLOAT)
		return scalar_round_integer(from, bits, 64);
	return from.part == DTYPE_FLOAT64 ? bits
	                                  : float64_from_float32(scalar_to_float32(from, bits));
}

/* @to is a float of at most 32 bits. */
SCALAR_FUNCTION uint32_t scalar_from_float32(enum dtype to, uint32_t bits)
{
	switch (to) {
	case DTYPE_FLOAT32:
		return bits;
	case DTYPE_FLOAT16:
		return float16_from_float32(bits);
	case DTYPE_BFLOAT16:
		return bfloat16_from_float32(bits);
	case DTYPE_FLOAT8_E8M0FNU:
		return exponent_from_float32(bits);
	default:
		return float8_from_float32(float8_format_of(to), bits);
	}
}

SCALAR_FUNCTION uint64_t scalar_convert_part(struct scalar_type to, struct scalar_type from,
                                             uint64_t bits)
{
	if (to.part == from.part)
		return bits;
	if (to.kind == DTYPE_KIND_FLOAT && to.part != DTYPE_FLOAT64)
		return scalar_from_float32(to.part, scalar_to_float32(from, bits));
	if (to.kind != DTYPE_KIND_FLOAT && from.kind != DTYPE_KIND_FLOAT)
		return to.kind == DTYPE_KIND_BOOL
		               ? bits != 0
		               : scalar_extend(from, bits) & scalar_part_mask(to);

	bits = scalar_to_float64(from, bits);
	if (to.kind == DTYPE_KIND_FLOAT)
		return bits;
	if (to.kind == DTYPE_KIND_BOOL)
		return (bits & ~FLOAT64_SIGN) != 0;
	return integer_from_float64(bits, to.part_bits, to.kind == DTYPE_KIND_SIGNED) &
	       scalar_part_mask(to);
}

/* The source's flags apply before the conversion, the destination's after it. */
SCALAR_FUNCTION struct scalar scalar_convert(struct scalar_type to, struct scalar_type from,
                                             struct scalar value)
{
	struct scalar result = { 0, 0 };

	value = scalar_apply_flags(from, value);
	result.real = scalar_convert_part(to, from, value.real);
	if (from.is_complex && to.is_complex)
		result.imaginary = scalar_convert_part(to, from, value.imaginary);
	else if (from.is_complex && to.kind == DTYPE_KIND_BOOL)
		result.real |= (value.imaginary & ~scalar_sign_bit(from)) != 0;
	return scalar_apply_flags(to, result);
}
