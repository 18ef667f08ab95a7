#!/bin/sh
# Runs the tests of the CUDA device on the stand-in driver, in each of its stream orders.
set -eu

export LD_LIBRARY_PATH="$STANDIN_DIR" STANDIN_LEAKS=fail
unset CUDA_VISIBLE_DEVICES
for order in late eager random; do
	echo "On the stand-in, with STANDIN_ORDER=$order:"
	STANDIN_ORDER=$order tests/device/device.test
done
