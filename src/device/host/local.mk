src_libcore_la_SOURCES += \
	src/device/host/copy.c src/device/host/copy.h \
	src/device/host/host.c src/device/host/host.h \
	src/device/host/memfd.c src/device/host/memfd.h
