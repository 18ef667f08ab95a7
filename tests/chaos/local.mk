# Clients and the daemon, killed at random.
rig_sources = tests/service/rig.c tests/service/rig_driver.c tests/service/rig_memory.c \
	tests/service/rig_process.c tests/service/rig_tensor.c tests/service/ctl/ctl_support.c

check_PROGRAMS += tests/chaos/chaos.test bin/chaos-client
tests_chaos_chaos_test_SOURCES = tests/chaos/chaos.c tests/chaos/ledger.h $(rig_sources)
tests_chaos_chaos_test_LDADD = tests/libsupport.la client/libclient.la
bin_chaos_client_SOURCES = \
	tests/chaos/client.c \
	tests/chaos/matrix.c tests/chaos/matrix.h \
	tests/chaos/peek.c tests/chaos/peek.h
bin_chaos_client_LDADD = client/libclient.la

# Builds no more than it needs, for ThreadSanitizer's sake.
check-chaos: $(BUILT_SOURCES)
	$(MAKE) $(AM_MAKEFLAGS) bin/tcopyd bin/chaos-client tests/chaos/chaos.test
	$(AM_TESTS_ENVIRONMENT) tests/chaos/chaos.test

TESTS += tests/chaos/chaos.test
if WITH_CUDA
TESTS += tests/chaos/cuda-vmm.sh
endif
EXTRA_DIST += tests/chaos/cuda-vmm.sh
