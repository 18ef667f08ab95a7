#!/bin/sh
RIG=ipc LD_LIBRARY_PATH="$STANDIN_DIR" exec tests/service/service.test
