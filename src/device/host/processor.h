/* What the kernels need from the thread that runs them. */
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>

typedef unsigned processor_float_mode;

/* Orders streaming stores, which no lock or atomic operation of C promises to do. */
static inline void processor_fence(void)
{
	_mm_sfence();
}

/*
 * A library user's thread may flush subnormals, round another way, or trap on an inexact result.
 * Returns the mode to restore, which includes the exception flags.
 */
static inline processor_float_mode processor_reset_float_mode(void)
{
	unsigned saved = _mm_getcsr();

	_mm_setcsr(_MM_MASK_MASK | (saved & _MM_EXCEPT_MASK));
	return saved;
}

static inline void processor_restore_float_mode(processor_float_mode saved)
{
	_mm_setcsr(saved);
}

#else
#include <fenv.h>

typedef fenv_t processor_float_mode;

static inline void processor_fence(void)
{
}

static inline processor_float_mode processor_reset_float_mode(void)
{
	fenv_t saved;

	fegetenv(&saved);
	fesetenv(FE_DFL_ENV);
	return saved;
}

static inline void processor_restore_float_mode(processor_float_mode saved)
{
	fesetenv(&saved);
}

#endif
