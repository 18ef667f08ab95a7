# Completion for tcopyctl and tcopyd. Commands and options come from their --help.

_tcopy_values() {
	case $1 in
	--cuda-sharing) echo auto vmm ipc ;;
	--device) echo cpu cuda ;;
	--dtype) echo bool {u,}int{8,16,32,64} float{16,32,64} bfloat16 complex{32,64,128} \
		float8_{e4m3fn,e5m2,e4m3fnuz,e5m2fnuz,e8m0fnu} ;;
	--evict) echo never spill cache ;;
	--log-level) echo error warning info debug ;;
	--sharing) echo auto memfd vmm ipc ;;
	--to) echo cpu disk ;;
	esac
}

# Offers the lines of its input that start with $1. They may be users' names: never expand them.
_tcopy_offer() {
	local line
	while IFS= read -r line; do
		[[ $line != "$1"* ]] || COMPREPLY+=("$(printf %q "$line")")
	done
}

_tcopy() {
	local program=$1 word=$2 previous=$3 command='' socket=() i
	COMPREPLY=()

	for ((i = 1; i < COMP_CWORD; i++)); do
		case ${COMP_WORDS[i]} in
		--) return ;;
		--socket)
			[[ ${COMP_WORDS[i + 1]} != = ]] || i=$((i + 1))
			socket=(--socket "${COMP_WORDS[++i]}")
			;;
		-*) ;;
		*) [[ $program != *tcopyctl || $command ]] || command=${COMP_WORDS[i]} ;;
		esac
	done

	if [[ $(_tcopy_values "$previous") ]]; then
		_tcopy_offer "$word" < <(_tcopy_values "$previous" | tr ' ' '\n')
	elif [[ $word == -* ]]; then
		_tcopy_offer "$word" < <("$program" ${command:+"$command"} --help 2>/dev/null |
			sed -n '/^Examples:/q; /^  --/p' | grep -oE '(^ |,) --[a-z-]+' | tr -d ' ,')
	elif [[ $program != *tcopyctl || $previous == --socket || $previous == --state-dir ]]; then
		return
	elif [[ ! $command ]]; then
		_tcopy_offer "$word" < <("$program" --help |
			sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p')
	elif [[ $command =~ ^(copy|delete|evict|ls|prefetch|reinterpret|show|wait)$ || $previous == save ]]; then
		_tcopy_offer "$word" < <(timeout 2 "$program" "${socket[@]}" ls --json 2>/dev/null |
			grep -oP '"name": *"\K[^"\\]*(?=")')
	fi
}

complete -o default -F _tcopy tcopyctl tcopyd
