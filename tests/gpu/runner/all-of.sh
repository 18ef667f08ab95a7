#!/bin/sh
# all-of.sh NAME COMMAND [NAME COMMAND]...
# Runs every line of shell, as one step. It fails if any fails, and is skipped if all are.
set -u

status=77
summary=
while [ $# -gt 0 ]; do
	{
		sh -c "$2" 2>&1
		echo $? >status
	} | tee output
	last_line=$(tail -n 1 output)
	case $(cat status) in
	0) [ "$status" = 1 ] || status=0 ;;
	77) echo "skipped $1: $last_line" ;;
	*) status=1 ;;
	esac
	summary="$summary${summary:+; }$1: $last_line"
	shift 2
done
echo "$summary"
exit "$status"
