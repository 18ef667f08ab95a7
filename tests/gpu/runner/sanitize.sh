#!/bin/sh
# sanitize.sh TOOL
# The device's tests under one of compute-sanitizer's tools, if that works on this machine.
set -u

tool=$1

skip() {
	echo "$1"
	exit 77
}

sanitize() {
	{
		compute-sanitizer --error-exitcode 1 --report-api-errors no --tool "$tool" "$1" 2>&1
		echo $? >status
	} | tee output
	return "$(cat status)"
}

skip_as_refused() {
	skip "compute-sanitizer does not work here: $(sed -n 's/^=* *Error: //p' output | tail -n 1)"
}

command -v compute-sanitizer || skip "compute-sanitizer is not on PATH"

# gpu-hold only makes a context, so an error in that is none of the kernels'.
sanitize gpu-hold </dev/null || skip_as_refused

export CK_FORK=no TEST_JOBS=1
sanitize device.test
status=$?
if grep -q '^=* *Error: Device not supported' output; then
	skip_as_refused
fi
exit "$status"
