EXTRA_DIST += tests/device/orders.sh

if WITH_CUDA
# Needs nothing but a driver, so it runs on hardware too. Here a script gives it the stand-in.
check_PROGRAMS += tests/device/device.test
TESTS += tests/device/orders.sh
tests_device_device_test_SOURCES = \
	tests/device/buffer.c tests/device/buffer.h \
	tests/device/copy.c \
	tests/device/fixture.c tests/device/fixture.h \
	tests/device/routes.c \
	tests/device/sharing.c \
	tests/device/values.c
tests_device_device_test_LDADD = tests/libsupport.la src/libcore.la

# Linked to the stand-in, which is then also the driver that dlopen() finds.
check_PROGRAMS += tests/device/standin.test
TESTS += tests/device/standin.test
tests_device_standin_test_SOURCES = \
	tests/device/buffer.c tests/device/buffer.h \
	tests/device/capture.c \
	tests/device/contexts.c \
	tests/device/direct.c tests/device/direct.h \
	tests/device/faults.c \
	tests/device/fixture.c tests/device/fixture.h \
	tests/device/kernels.c \
	tests/device/orphans.c \
	tests/device/peer_access.c \
	tests/device/private.c \
	tests/device/stream_values.c \
	tests/device/strictness.c \
	tests/device/traffic.c
tests_device_standin_test_LDADD = tests/libsupport.la src/libcore.la tests/standin/libcuda.la
endif
