/* What the kernels need from the thread that runs them. The portable ones need nothing. */
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>

/* Orders streaming stores, which no lock or atomic operation of C promises to do. */
static inline void processor_fence(void)
{
	_mm_sfence();
}

/*
 * A library user's thread may flush subnormals, round another way, or trap on an inexact result.
 * Returns the mode to restore, which includes the exception flags.
 */
static inline unsigned processor_reset_float_mode(void)
{
	unsigned saved = _mm_getcsr();

	_mm_setcsr(_MM_MASK_MASK | (saved & _MM_EXCEPT_MASK));
	return saved;
}

static inline void processor_restore_float_mode(unsigned saved)
{
	_mm_setcsr(saved);
}

#else

static inline void processor_fence(void)
{
}

static inline unsigned processor_reset_float_mode(void)
{
	return 0;
}

static inline void processor_restore_float_mode(unsigned saved)
{
	(void)saved;
}

#endif
