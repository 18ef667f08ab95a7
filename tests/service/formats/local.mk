tests_service_service_test_SOURCES += \
	tests/service/formats/casts.c \
	tests/service/formats/files.c \
	tests/service/formats/folders.c \
	tests/service/formats/interruptions.c \
	tests/service/formats/npy.c \
	tests/service/formats/once.c \
	tests/service/formats/descriptors.c \
	tests/service/formats/support.c tests/service/formats/support.h \
	tests/service/formats/ties.c
