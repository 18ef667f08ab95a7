#!/bin/sh
RIG=ipc LD_LIBRARY_PATH="$STANDIN_DIR" exec tests/faults/faults.test
