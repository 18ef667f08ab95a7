#!/bin/sh
RIG=vmm LD_LIBRARY_PATH="$STANDIN_DIR" exec tests/faults/faults.test
