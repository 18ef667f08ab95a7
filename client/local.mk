include_HEADERS = client/include/tcopy.h

# The library's code, which tcopyctl links statically so that it runs from anywhere.
noinst_LTLIBRARIES += client/libclient.la
client_libclient_la_SOURCES = \
	client/lib/adopt.c \
	client/lib/api.c client/lib/api.h \
	client/lib/batch.c client/lib/batch.h \
	client/lib/bundle.c client/lib/bundle.h \
	client/lib/casts.c client/lib/casts.h \
	client/lib/client.c client/lib/client.h \
	client/lib/connect.c \
	client/lib/copy.c \
	client/lib/copy_request.c client/lib/copy_request.h \
	client/lib/devices.c client/lib/devices.h \
	client/lib/dial.c client/lib/dial.h \
	client/lib/fence.c client/lib/fence.h \
	client/lib/fork.c client/lib/fork.h \
	client/lib/handle.c client/lib/handle.h \
	client/lib/import.c client/lib/import.h \
	client/lib/janitor.c \
	client/lib/launcher.c client/lib/launcher.h \
	client/lib/link.c client/lib/link.h client/lib/link_fork.c client/lib/link_private.h \
	client/lib/lock.c client/lib/lock.h \
	client/lib/map.c \
	client/lib/mapping.c client/lib/mapping.h \
	client/lib/parking.c client/lib/parking.h \
	client/lib/private_mapping.c client/lib/private_mapping.h \
	client/lib/publish.c \
	client/lib/put.c \
	client/lib/quantised.c client/lib/quantised.h \
	client/lib/relay.c client/lib/relay.h \
	client/lib/report.c \
	client/lib/reserve.c client/lib/reserve.h \
	client/lib/run.c client/lib/run.h \
	client/lib/settle.c client/lib/settle.h \
	client/lib/start.c client/lib/start.h \
	client/lib/stop.c \
	client/lib/tensor.c client/lib/tensor.h \
	client/lib/token.c client/lib/token.h \
	client/lib/wait.c client/lib/wait.h
client_libclient_la_CPPFLAGS = $(AM_CPPFLAGS) -DBINDIR='"$(bindir)"'
client_libclient_la_LIBADD = proto/libproto.la src/libcore.la $(JANSSON_LIBS)

# Its threads and fork handlers must not lose their code, so it is never unloaded.
lib_LTLIBRARIES = client/libtcopy.la
client_libtcopy_la_SOURCES =
client_libtcopy_la_LIBADD = client/libclient.la
client_libtcopy_la_LDFLAGS = -version-info 1:0:1 -no-undefined -Wl,-z,nodelete \
	-Wl,--version-script=$(top_srcdir)/client/lib/libtcopy.map
EXTRA_client_libtcopy_la_DEPENDENCIES = client/lib/libtcopy.map

pkgconfig_DATA = client/tcopy.pc
EXTRA_DIST += client/lib/libtcopy.map client/tcopy.pc.in
CLEANFILES += client/tcopy.pc
client/tcopy.pc: client/tcopy.pc.in Makefile
	$(FILL_TEMPLATE) $(top_srcdir)/client/tcopy.pc.in >$@

# These need libabigail, and a build with debugging information. New functions pass the check.
abi_file = $(top_srcdir)/client/lib/libtcopy.abi
EXTRA_DIST += client/lib/libtcopy.abi
CLEANFILES += client/built.abi
.PHONY: check-abi update-abi

client/built.abi: client/libtcopy.la
	$(AM_V_GEN)abidw --drop-private-types --no-architecture --no-corpus-path \
		--headers-dir $(top_srcdir)/client/include --no-comp-dir-path --short-locs \
		--no-show-locs --no-elf-needed --type-id-style hash --exported-interfaces-only \
		--out-file $@ client/.libs/libtcopy.so

check-abi: all
	$(MAKE) $(AM_MAKEFLAGS) client/built.abi
	grep -q tcopy_create_options client/built.abi
	abidiff --no-added-syms $(abi_file) client/built.abi

update-abi: all
	$(MAKE) $(AM_MAKEFLAGS) client/built.abi
	cp client/built.abi $(abi_file)

include client/checks/local.mk
include client/formats/local.mk
include client/ctl/local.mk
include client/python/local.mk
