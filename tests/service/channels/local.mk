tests_service_service_test_SOURCES += \
	tests/service/channels/channel_deaths.c \
	tests/service/channels/channel_reports.c \
	tests/service/channels/channel_streams.c \
	tests/service/channels/channel_users.c \
	tests/service/channels/channel_waits.c \
	tests/service/channels/channels.c \
	tests/service/channels/support.c tests/service/channels/support.h
