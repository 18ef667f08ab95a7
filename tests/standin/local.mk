EXTRA_DIST += tests/standin/README.md

if WITH_CUDA
# -rpath is what makes libtool build a shared library. It is never installed.
check_LTLIBRARIES += tests/standin/libcuda.la
tests_standin_libcuda_la_SOURCES = \
	tests/standin/block.c tests/standin/block.h \
	tests/standin/call.c \
	tests/standin/capture.c tests/standin/capture.h \
	tests/standin/counts.c tests/standin/counts.h \
	tests/standin/cvt.h \
	tests/standin/device.c \
	tests/standin/graph.c tests/standin/graph.h \
	tests/standin/kernels.cpp tests/standin/kernels.h \
	tests/standin/memory.c \
	tests/standin/object.c \
	tests/standin/pointer.c \
	tests/standin/range.c tests/standin/range.h \
	tests/standin/room.c tests/standin/room.h \
	tests/standin/shim.h \
	tests/standin/standin.h \
	tests/standin/stream.c tests/standin/stream.h \
	tests/standin/value.c \
	tests/standin/vmm.c \
	tests/standin/work.c
tests_standin_libcuda_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
tests_standin_libcuda_la_CXXFLAGS = $(AM_CXXFLAGS) -fvisibility=hidden -fno-exceptions \
	-Wno-unknown-pragmas
tests_standin_libcuda_la_LDFLAGS = -rpath /nowhere -version-info 1
endif

include tests/device/local.mk
