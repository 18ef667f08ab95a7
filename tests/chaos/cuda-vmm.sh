#!/bin/sh
RIG=vmm LD_LIBRARY_PATH="$STANDIN_DIR" exec tests/chaos/chaos.test
