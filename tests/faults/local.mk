# Each allocation and each driver call, failed in turn.
check_PROGRAMS += tests/faults/faults.test bin/faults-job
tests_faults_faults_test_SOURCES = tests/faults/faults.c tests/faults/fault.h \
	tests/service/tiers/support.c $(rig_sources)
tests_faults_faults_test_LDADD = tests/libsupport.la client/libclient.la
bin_faults_job_SOURCES = tests/faults/job.c tests/faults/job.h tests/chaos/peek.c
bin_faults_job_LDADD = client/libclient.la

# -rpath is what makes libtool build a shared library. It is never installed.
check_LTLIBRARIES += tests/faults/injector.la
tests_faults_injector_la_SOURCES = tests/faults/injector.c
tests_faults_injector_la_LDFLAGS = -module -avoid-version -rpath /nowhere

TESTS += tests/faults/faults.test
if WITH_CUDA
TESTS += tests/faults/cuda-ipc.sh tests/faults/cuda-vmm.sh
endif
EXTRA_DIST += tests/faults/cuda-ipc.sh tests/faults/cuda-vmm.sh
