# One suite, through real processes and sockets, run once for each way to share.
check_PROGRAMS += tests/service/service.test
tests_service_service_test_SOURCES = \
	tests/service/activation.c \
	tests/service/adopt.c \
	tests/service/aliases.c \
	tests/service/arguments.c \
	tests/service/batches.c \
	tests/service/capacity.c \
	tests/service/copies.c \
	tests/service/copy_on_write.c \
	tests/service/counters.c \
	tests/service/daemon.c \
	tests/service/examples.c \
	tests/service/fences.c \
	tests/service/flags.c \
	tests/service/forking.c \
	tests/service/gpu.c \
	tests/service/gpu_arrays.c \
	tests/service/gpu_users.c \
	tests/service/graph_capture.c \
	tests/service/gpu_memory.c \
	tests/service/gpu_start.c \
	tests/service/holders.c \
	tests/service/in_flight.c \
	tests/service/interrupts.c \
	tests/service/lifetime.c \
	tests/service/limits.c \
	tests/service/logging.c \
	tests/service/names.c \
	tests/service/namespaces.c \
	tests/service/overlap.c \
	tests/service/parking.c \
	tests/service/protocol.c \
	tests/service/put.c \
	tests/service/random_copies.c \
	tests/service/raw.c tests/service/raw.h \
	tests/service/refusals.c \
	tests/service/restarts.c \
	tests/service/rig.c tests/service/rig.h \
	tests/service/rig_driver.c \
	tests/service/rig_process.c \
	tests/service/rig_tensor.c \
	tests/service/routes.c \
	tests/service/sharing.c \
	tests/service/shortages.c \
	tests/service/slices.c \
	tests/service/starting.c \
	tests/service/streams.c \
	tests/service/supervisor.c \
	tests/service/swapping.c \
	tests/service/tokens.c \
	tests/service/users.c \
	tests/service/versions.c \
	tests/service/waits.c
tests_service_service_test_LDADD = tests/libsupport.la client/libtcopy.la proto/libproto.la \
	src/libcore.la $(JANSSON_LIBS)
tests_service_service_test_LDFLAGS = -no-install

include tests/service/ctl/local.mk
include tests/service/formats/local.mk

TESTS += tests/service/host.sh
if WITH_CUDA
check_PROGRAMS += bin/ipc-exchange
bin_ipc_exchange_SOURCES = tests/service/ipc_exchange.c
TESTS += tests/service/cuda-ipc.sh tests/service/cuda-vmm.sh
endif
EXTRA_DIST += tests/service/host.sh tests/service/cuda-ipc.sh tests/service/cuda-vmm.sh
