# One suite, through real processes and sockets, run once for each way to share.
check_PROGRAMS += tests/service/service.test
tests_service_service_test_SOURCES = \
	tests/service/activation.c \
	tests/service/adopt.c \
	tests/service/aliases.c \
	tests/service/arguments.c \
	tests/service/backends.c \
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
	tests/service/large_bundles.c \
	tests/service/memory.c \
	tests/service/memory_bound.c tests/service/memory_bound.h \
	tests/service/names.c \
	tests/service/random_memory.c \
	tests/service/namespaces.c \
	tests/service/overlap.c \
	tests/service/parking.c \
	tests/service/pollers.c \
	tests/service/protocol.c \
	tests/service/put.c \
	tests/service/random_copies.c \
	tests/service/raw.c tests/service/raw.h \
	tests/service/refusals.c \
	tests/service/restarts.c \
	tests/service/rig.c tests/service/rig.h \
	tests/service/rig_driver.c \
	tests/service/rig_memory.c \
	tests/service/rig_process.c \
	tests/service/rig_tensor.c \
	tests/service/router.c \
	tests/service/routes.c \
	tests/service/sharing.c \
	tests/service/shortages.c \
	tests/service/slices.c \
	tests/service/starting.c \
	tests/service/streams.c \
	tests/service/supervisor.c \
	tests/service/swapping.c \
	tests/service/tokens.c \
	tests/service/transfers.c \
	tests/service/updates.c \
	tests/service/users.c \
	tests/service/versions.c \
	tests/service/waits.c
tests_service_service_test_LDADD = tests/libsupport.la client/libtcopy.la proto/libproto.la \
	src/libcore.la $(JANSSON_LIBS)
tests_service_service_test_LDFLAGS = -no-install

include tests/service/channels/local.mk
include tests/service/tiers/local.mk
include tests/service/ctl/local.mk
include tests/service/formats/local.mk

# The same objects, linked with a table of backends that has the mock.
check_PROGRAMS += tests/service/mock/service.test tests/service/mock/tcopyctl tests/service/mock/tcopyd
tests_service_mock_service_test_SOURCES = $(tests_service_service_test_SOURCES)
tests_service_mock_service_test_LDADD = src/libmock.la tests/libsupport.la client/libclient.la
tests_service_mock_service_test_LDFLAGS = $(mock_link_flags)
tests_service_mock_tcopyctl_SOURCES = $(bin_tcopyctl_SOURCES)
tests_service_mock_tcopyctl_LDADD = src/libmock.la $(bin_tcopyctl_LDADD)
tests_service_mock_tcopyctl_LDFLAGS = $(mock_link_flags)
tests_service_mock_tcopyd_SOURCES = $(bin_tcopyd_SOURCES)
tests_service_mock_tcopyd_LDADD = src/libmock.la $(bin_tcopyd_LDADD)
tests_service_mock_tcopyd_LDFLAGS = $(mock_link_flags)

TESTS += tests/service/host.sh tests/service/mock.sh
if WITH_CUDA
check_PROGRAMS += bin/ipc-exchange
bin_ipc_exchange_SOURCES = tests/service/ipc_exchange.c
TESTS += tests/service/cuda-ipc.sh tests/service/cuda-vmm.sh
endif
EXTRA_DIST += tests/service/host.sh tests/service/mock.sh \
	tests/service/cuda-ipc.sh tests/service/cuda-vmm.sh
