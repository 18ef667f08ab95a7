client_libclient_la_SOURCES += \
	client/checks/check.c client/checks/check.h \
	client/checks/conclude.c \
	client/checks/connection.c \
	client/checks/gpu.c \
	client/checks/host.c \
	client/checks/limits.c \
	client/checks/round_trip.c client/checks/round_trip.h
