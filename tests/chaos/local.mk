# Clients and the daemon, killed at random.
rig_sources = tests/service/rig.c tests/service/rig_driver.c tests/service/rig_memory.c \
	tests/service/rig_process.c tests/service/rig_tensor.c tests/service/ctl/ctl_support.c

check_PROGRAMS += tests/chaos/chaos.test bin/chaos-client bin/chaos-member bin/chaos-tenant
tests_chaos_chaos_test_SOURCES = tests/chaos/channel_chaos.c tests/chaos/chaos.c \
	tests/chaos/havoc.c tests/chaos/havoc.h tests/chaos/ledger.h tests/chaos/tier_chaos.c \
	tests/service/tiers/support.c $(rig_sources)
tests_chaos_chaos_test_LDADD = tests/libsupport.la client/libclient.la
bin_chaos_client_SOURCES = \
	tests/chaos/actor.c tests/chaos/actor.h \
	tests/chaos/client.c \
	tests/chaos/matrix.c tests/chaos/matrix.h \
	tests/chaos/peek.c tests/chaos/peek.h
bin_chaos_client_LDADD = client/libclient.la
bin_chaos_member_SOURCES = \
	tests/chaos/actor.c \
	tests/chaos/member.c tests/chaos/member.h \
	tests/chaos/member_reader.c \
	tests/chaos/member_writer.c \
	tests/chaos/pattern.c tests/chaos/pattern.h \
	tests/chaos/peek.c
bin_chaos_member_LDADD = client/libclient.la
bin_chaos_tenant_SOURCES = tests/chaos/actor.c tests/chaos/peek.c tests/chaos/tenant.c \
	tests/chaos/weights.c tests/chaos/weights.h
bin_chaos_tenant_LDADD = client/libclient.la

# Builds no more than it needs, for ThreadSanitizer's sake.
check-chaos: $(BUILT_SOURCES)
	$(MAKE) $(AM_MAKEFLAGS) bin/tcopyd bin/chaos-client bin/chaos-member bin/chaos-tenant \
		tests/chaos/chaos.test
	$(AM_TESTS_ENVIRONMENT) tests/chaos/chaos.test

TESTS += tests/chaos/chaos.test
if WITH_CUDA
TESTS += tests/chaos/cuda-vmm.sh
endif
EXTRA_DIST += tests/chaos/cuda-vmm.sh
