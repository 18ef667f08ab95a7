#!/usr/bin/env bash
# tests/model/check.sh [large]
# Searches every state of ring.pml in several configurations, since all of its options at once have
# too many. Then it checks that each mutant breaks the assertion that it should. It needs spin.
# "large" adds configurations that take about a minute.
set -euo pipefail

if (($# > 1)) || [[ ${1:-large} != large ]]; then
	echo "usage: $0 [large]" >&2
	exit 2
fi
if ! command -v spin >/dev/null; then
	echo "The model needs spin: install the package spin." >&2
	exit 1
fi

model=$(cd "$(dirname "$0")" && pwd)/ring.pml
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$model" .

# search OPTION...: leaves spin's report in the file "report". An option with no value is 1.
# The model judges its own end states (-E), and its turns rule out partial order reduction.
# These searches take less time than an optimiser would.
search() {
	defines=("${@/#/-D}")
	rm -f ring.pml.trail
	spin -a "${defines[@]}" ring.pml
	gcc -w -O0 -DSAFETY -DNOREDUCE -DMEMLIM=1900 -o pan pan.c
	./pan -E -n -m200000 >report
}

fail() {
	[[ ! -f ring.pml.trail ]] || spin -t -p "${defines[@]}" ring.pml | grep -v '\[turn[!?]'
	cat report
	echo "FAIL: $1"
	exit 1
} >&2

# holds OPTION...
holds() {
	options=("$@")
	search "$@"
	grep -q 'errors: 0$' report || fail "a fault with $*"
	! grep -qE 'not completed|too small|out of memory|MEMLIM' report ||
		fail "the search with $* was cut short"
	awk -v options="$*" '/states, stored/ { n_states = $1 } /elapsed time/ { seconds = $4 }
		END { printf "holds   %9d states %5.1f s  %s\n", n_states, seconds, options }' report
}

# catches MUTANT PATTERN: with the last options that held, an assertion like the pattern fails.
catches() {
	search "${options[@]}" "MUTANT_$1"
	grep -qE "assertion violated.*($2)" report || fail "the mutant $1 did not break $2"
	echo "caught  $1"
}

one_slot=(N_SLOTS=1 N_FRAMES=2)
spoiled_frame=first_half

holds WRITER_DIES
holds DROPS
catches NO_SECOND_LOOK "$spoiled_frame"
holds N_READERS=1 DROPS KEEPS DISCARDS WRITER_DIES
catches UNSTAMPED_IS_FREE "$spoiled_frame"
holds "${one_slot[@]}" LATE
catches NO_SECOND_NEXT "$spoiled_frame|may_miss"
holds "${one_slot[@]}" READERS_DIE WRITER_SLEEPS
holds N_READERS=1 "${one_slot[@]}" WRITER_DIES READERS_SLEEP WRITER_SLEEPS
catches NO_REPEATED_WAKE reader_lost_wake
holds N_READERS=1 "${one_slot[@]}" LATE WRITER_SLEEPS
catches NO_WAKE_AT_JOIN writer_lost_wake
holds N_READERS=1 KEEPS LEAVES PASSER WRITER_SLEEPS
catches NO_ASK_AFTER_UPDATE writer_lost_wake
(($# > 0)) || exit 0

holds KEEPS DISCARDS WRITER_DIES
holds LATE
holds READERS_DIE
holds DROPS KEEPS
holds DROPS WRITER_DIES
holds "${one_slot[@]}" DROPS LATE
holds "${one_slot[@]}" READERS_DIE WRITER_DIES
holds N_FRAMES=1 READERS_SLEEP
holds N_READERS=1 N_SLOTS=3 N_FRAMES=5 DROPS KEEPS WRITER_DIES
holds N_READERS=1 DROPS KEEPS LATE READERS_DIE WRITER_DIES
holds N_READERS=1 DROPS KEEPS READERS_DIE WRITER_SLEEPS
holds N_READERS=1 "${one_slot[@]}" LATE AWAITS READERS_SLEEP WRITER_SLEEPS
