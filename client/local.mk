include_HEADERS = client/include/tcopy.h

# The library's code, which tcopyctl links statically so that it runs from anywhere.
noinst_LTLIBRARIES += client/libclient.la
client_libclient_la_SOURCES = \
	client/lib/api.c client/lib/api.h
client_libclient_la_LIBADD = src/libcore.la $(JANSSON_LIBS)

include client/formats/local.mk
include client/ctl/local.mk
