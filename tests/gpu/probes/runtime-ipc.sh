#!/bin/sh
# tcopyctl run -- runtime-ipc.sh
# A program that knows only the CUDA runtime reads and writes a tensor. Its bytes are text.
set -eu

old='written through tcopyctl, then read by cudart'
new='written through cudart, then read by tcopyctl'

fail() {
	echo "$1"
	exit 1
}

field() {
	sed -n "s/.*\"$1\": *\"\{0,1\}\([0-9a-f]*\).*/\1/p" description.json
}

# The header is padded to 128 bytes, which is 200 in octal.
printf '\200\0\0\0\0\0\0\0%-128s%s' \
	"{\"text\":{\"dtype\":\"U8\",\"shape\":[${#old}],\"data_offsets\":[0,${#old}]}}" \
	"$old" >old.safetensors
tcopyctl load old.safetensors source

# The tensor lies inside its storage, so that the handle alone is not enough to find it.
tcopyctl create storage --shape 4096 --dtype uint8 --device cuda:0 --sharing ipc
tcopyctl reinterpret storage text --shape "${#old}" --offset 1000
tcopyctl copy source text

tcopyctl show text --json >description.json
handle=$(field ipc_handle)
[ -n "$handle" ] || fail "tcopyctl show gives no IPC handle"
runtime-ipc "$handle" "$(field ipc_offset)" "$old" "$new"

tcopyctl save text new.safetensors
found=$(tail -c "${#new}" new.safetensors | tr -c '[:print:]' '?')
[ "$found" = "$new" ] || fail "after the runtime's write, tcopyctl reads '$found'"
echo "cudaIpcOpenMemHandle opens a tensor, and each side sees the other's writes"
