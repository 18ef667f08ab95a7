src_libcore_la_SOURCES += src/device/cuda/absent.c src/device/cuda/probe.h
