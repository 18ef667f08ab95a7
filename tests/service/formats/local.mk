tests_service_service_test_SOURCES += \
	tests/service/formats/files.c
