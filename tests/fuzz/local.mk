# libFuzzer targets. They take clang and the flags that scripts/fuzz gives it.
fuzz_targets = tests/fuzz/catalogue tests/fuzz/manifest tests/fuzz/npy \
	tests/fuzz/protocol tests/fuzz/safetensors tests/fuzz/state
EXTRA_PROGRAMS = $(fuzz_targets)
CLEANFILES += $(fuzz_targets)
EXTRA_DIST += tests/fuzz/seeds.py

fuzz_daemon = tests/fuzz/fuzz.c tests/fuzz/fuzz.h tests/fuzz/service.c tests/fuzz/service.h \
	tests/fuzz/steps.c tests/fuzz/steps.h $(daemon_sources)
fuzz_daemon_flags = -fsanitize=fuzzer -Wl,--wrap=fsync,--wrap=fdatasync
fuzz_files = tests/fuzz/fuzz.c tests/fuzz/fuzz.h tests/fuzz/files.c tests/fuzz/files.h
# Only the objects of the library that know headers, so that the rest need not be compiled.
fuzz_formats = client/files/checkpoint.lo client/files/config.lo client/files/contents.lo \
	client/files/folder.lo client/files/format.lo client/files/hub.lo \
	client/files/checkpoint_open.lo client/files/format_table.lo \
	client/files/wrong_format.lo client/files/input.lo client/files/descriptor.lo \
	client/files/pipe_reader.lo client/files/fingerprints.lo \
	client/files/json_stream.lo client/files/keys.lo client/files/meter.lo \
	client/files/npy_dtype.lo client/files/npy_read.lo client/files/npy_write.lo \
	client/files/safetensors_dtype.lo client/files/safetensors_read.lo \
	client/files/safetensors_write.lo client/files/shards.lo client/files/ties.lo \
	proto/libproto.la src/libcore.la

# Sanitizers take minutes to compile the copy kernels, and know no bounds in the memory they touch.
fuzz_kernels = src/device/host/kernels/portable.lo
if X86_64
fuzz_kernels += src/device/host/kernels/avx2.lo src/device/host/kernels/avx512.lo
endif

.PHONY: fuzz-targets
fuzz-targets: $(BUILT_SOURCES)
	$(MAKE) $(AM_MAKEFLAGS) CFLAGS=-O1 $(fuzz_kernels)
	$(MAKE) $(AM_MAKEFLAGS) $(fuzz_targets)

tests_fuzz_catalogue_SOURCES = tests/fuzz/catalogue.c $(fuzz_daemon)
tests_fuzz_catalogue_LDADD = $(bin_tcopyd_LDADD) $(JANSSON_LIBS)
tests_fuzz_catalogue_LDFLAGS = $(fuzz_daemon_flags)

tests_fuzz_protocol_SOURCES = tests/fuzz/protocol.c $(fuzz_daemon)
tests_fuzz_protocol_LDADD = $(bin_tcopyd_LDADD) $(JANSSON_LIBS)
tests_fuzz_protocol_LDFLAGS = $(fuzz_daemon_flags) -Wl,--wrap=peer_get_credentials

tests_fuzz_state_SOURCES = tests/fuzz/state.c $(fuzz_daemon)
tests_fuzz_state_LDADD = $(bin_tcopyd_LDADD) $(JANSSON_LIBS)
tests_fuzz_state_LDFLAGS = $(fuzz_daemon_flags)

tests_fuzz_npy_SOURCES = tests/fuzz/npy.c $(fuzz_files)
tests_fuzz_npy_LDADD = $(fuzz_formats) $(JANSSON_LIBS)
tests_fuzz_npy_LDFLAGS = -fsanitize=fuzzer

tests_fuzz_safetensors_SOURCES = tests/fuzz/safetensors.c $(fuzz_files)
tests_fuzz_safetensors_LDADD = $(fuzz_formats) $(JANSSON_LIBS)
tests_fuzz_safetensors_LDFLAGS = -fsanitize=fuzzer

tests_fuzz_manifest_SOURCES = tests/fuzz/manifest.c tests/fuzz/fuzz.c tests/fuzz/fuzz.h
tests_fuzz_manifest_LDADD = src/libcore.la $(JANSSON_LIBS)
tests_fuzz_manifest_LDFLAGS = -fsanitize=fuzzer
