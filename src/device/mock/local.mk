# For tests alone. A program gets the backend by linking this first, with $(mock_link_flags).
check_LTLIBRARIES += src/libmock.la
src_libmock_la_SOURCES = src/device/backends.c src/device/mock/mock.c src/device/mock/mock.h
src_libmock_la_CPPFLAGS = $(AM_CPPFLAGS) -DWITH_MOCK_BACKEND
mock_link_flags = -no-install -Wl,-u,backends
