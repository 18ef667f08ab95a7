#!/bin/sh
# python.sh SCRIPT [ARGUMENT]...
# Runs one of the bundle's Python scripts, if this machine has Python.
if ! command -v python3 >/dev/null; then
	echo "python3 is not on PATH"
	exit 77
fi
script=$1
shift
exec python3 "$BUNDLE/python/$script" "$@"
