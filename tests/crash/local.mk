# The state folder's disk: stopped at each call, failing at each, and standing still.
check_PROGRAMS += tests/crash/crash.test
tests_crash_crash_test_SOURCES = \
	tests/crash/disk.h \
	tests/crash/failures.c \
	tests/crash/power_cut.c tests/crash/power_cut.h \
	tests/crash/scene.c tests/crash/scene.h \
	tests/crash/stalls.c \
	tests/crash/stops.c \
	tests/service/tiers/support.c $(rig_sources)
tests_crash_crash_test_LDADD = tests/libsupport.la client/libclient.la

check_LTLIBRARIES += tests/crash/shim.la
tests_crash_shim_la_SOURCES = tests/crash/shim.c
tests_crash_shim_la_LDFLAGS = -module -avoid-version -rpath /nowhere

TESTS += tests/crash/crash.test
