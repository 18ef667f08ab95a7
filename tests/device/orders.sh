#!/bin/sh
# Runs the tests of the CUDA device on the stand-in driver, in each of its stream orders.
set -eu

export LD_LIBRARY_PATH="$STANDIN_DIR" STANDIN_LEAKS=fail
unset CUDA_VISIBLE_DEVICES STANDIN_PEER
for order in late eager random; do
	echo "On the stand-in, with STANDIN_ORDER=$order:"
	STANDIN_ORDER=$order tests/device/device.test
	echo "The same, without peer access:"
	STANDIN_ORDER=$order STANDIN_PEER=0 CK_RUN_SUITE=routes tests/device/device.test
done
for generation in 75 80; do
	echo "With the conversions of sm_$generation:"
	STANDIN_GENERATION=$generation CK_RUN_SUITE=values tests/device/device.test
done
