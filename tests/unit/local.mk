check_PROGRAMS += tests/unit/unit.test
TESTS += tests/unit/unit.test
tests_unit_unit_test_SOURCES = \
	tests/unit/habits.c \
	tests/unit/thread_pool.c \
	tests/unit/host_copy.c \
	tests/unit/host_memory.c \
	tests/unit/layout.c \
	tests/unit/manifest.c \
	tests/unit/order.c \
	tests/unit/plan.c \
	tests/unit/safetensors.c \
	tests/unit/scalar.c \
	tests/unit/schedule.c \
	tests/unit/table.c \
	tests/unit/text.c
tests_unit_unit_test_LDADD = tests/libsupport.la client/libclient.la
