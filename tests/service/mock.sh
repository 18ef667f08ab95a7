#!/bin/sh
# The suites that say what any backend must do. One test also uses CUDA's stand-in, if it is built.
suites="aliases arguments backends batches copies fences files flags forking lifetime names overlap"
suites="$suites protocol put random_copies refusals restarts routes sharing slices swapping tokens"
suites="$suites channels eviction gpu_tiers transfers updates"
RIG=mock CK_INCLUDE_TAGS="${CK_INCLUDE_TAGS-$suites}" TEST_JOBS="${TEST_JOBS-2}" \
	PATH="$PWD/tests/service/mock:$PATH" LD_LIBRARY_PATH="$STANDIN_DIR" \
	exec tests/service/mock/service.test
