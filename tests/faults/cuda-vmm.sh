#!/bin/sh
# A sweep starts hundreds of processes, which is slow under a sanitizer.
export CK_TIMEOUT_MULTIPLIER=5
RIG=vmm LD_LIBRARY_PATH="$STANDIN_DIR" exec tests/faults/faults.test
