include_HEADERS = client/include/tcopy.h

# The library's code, which tcopyctl links statically so that it runs from anywhere.
noinst_LTLIBRARIES += client/libclient.la
client_libclient_la_SOURCES = \
	client/api/adopt.c \
	client/api/api.c client/api/api.h \
	client/api/bundle.c \
	client/api/casts.c client/api/casts.h \
	client/api/channel.c \
	client/api/connect.c \
	client/api/copy.c \
	client/api/devices.c \
	client/api/direct_copy.c client/api/direct_copy.h \
	client/api/fence.c \
	client/api/fork.c client/api/fork.h \
	client/api/frame.c \
	client/api/lock.c client/api/lock.h \
	client/api/map.c \
	client/api/mapped_array.c client/api/mapped_array.h \
	client/api/merged_metadata.c client/api/merged_metadata.h \
	client/api/name_metrics.c client/api/name_metrics.h \
	client/api/operand.c client/api/operand.h \
	client/api/own_entries.c client/api/own_entries.h \
	client/api/poller.c \
	client/api/publish.c client/api/publish.h \
	client/api/put.c client/api/put.h \
	client/api/quantised.c client/api/quantised.h \
	client/api/report.c \
	client/api/revision.c client/api/revision.h \
	client/api/stop.c \
	client/api/tensor.c \
	client/api/tensor_cast.h \
	client/api/tiers.c \
	client/api/token.c \
	client/api/update.c client/api/update.h \
	client/channel/audience.c client/channel/audience.h \
	client/channel/description.c client/channel/description.h \
	client/channel/frame.c client/channel/frame.h \
	client/channel/join.c client/channel/join.h \
	client/channel/member.c client/channel/member.h \
	client/channel/quarantine.c client/channel/quarantine.h \
	client/channel/reader.c client/channel/reader.h \
	client/channel/send.c client/channel/send.h \
	client/channel/sleep.c client/channel/sleep.h \
	client/channel/slots.c client/channel/slots.h \
	client/channel/view.c client/channel/view.h \
	client/channel/writer.c client/channel/writer.h \
	client/copy/copy_list.c client/copy/copy_list.h \
	client/copy/copy_request.c client/copy/copy_request.h \
	client/copy/fence.c client/copy/fence.h \
	client/copy/fresh.c client/copy/fresh.h \
	client/copy/pair.c client/copy/pair.h \
	client/copy/reserve.c client/copy/reserve.h \
	client/copy/route.c client/copy/route.h \
	client/copy/run.c client/copy/run.h \
	client/copy/settle.c client/copy/settle.h \
	client/copy/staged_copy.c client/copy/staged_copy.h \
	client/copy/staging.c client/copy/staging.h \
	client/link/alarm.h \
	client/link/client.c client/link/client.h \
	client/link/clone.c client/link/clone.h \
	client/link/dial.c client/link/dial.h \
	client/link/id_list.c client/link/id_list.h \
	client/link/janitor.c client/link/janitor.h \
	client/link/launcher.c client/link/launcher.h \
	client/link/link.c client/link/link.h \
	client/link/readiness.c client/link/readiness.h \
	client/link/releases.c client/link/releases.h \
	client/link/request.c client/link/request.h \
	client/link/start.c client/link/start.h \
	client/link/traffic.c client/link/traffic.h \
	client/link/wait.c client/link/wait.h \
	client/link/welcome.c client/link/welcome.h \
	client/memory/devices.c client/memory/devices.h \
	client/memory/import.c client/memory/import.h \
	client/memory/mapping.c client/memory/mapping.h \
	client/memory/parking.c client/memory/parking.h \
	client/memory/private_mapping.c client/memory/private_mapping.h \
	client/objects/bundle.c client/objects/bundle.h \
	client/objects/handle.c client/objects/handle.h \
	client/objects/move_watch.c client/objects/move_watch.h \
	client/objects/name.c client/objects/name.h \
	client/objects/opening.c client/objects/opening.h \
	client/objects/tensor.c client/objects/tensor.h
client_libclient_la_CPPFLAGS = $(AM_CPPFLAGS) -DBINDIR='"$(bindir)"'
client_libclient_la_LIBADD = proto/libproto.la src/libcore.la $(JANSSON_LIBS)

# Its threads and fork handlers must not lose their code, so it is never unloaded.
lib_LTLIBRARIES = client/libtcopy.la
client_libtcopy_la_SOURCES =
client_libtcopy_la_LIBADD = client/libclient.la
client_libtcopy_la_LDFLAGS = -version-info 1:0:1 -no-undefined -Wl,-z,nodelete \
	-Wl,--version-script=$(top_srcdir)/client/api/libtcopy.map
EXTRA_client_libtcopy_la_DEPENDENCIES = client/api/libtcopy.map

pkgconfig_DATA = client/tcopy.pc
EXTRA_DIST += client/api/libtcopy.map client/tcopy.pc.in
CLEANFILES += client/tcopy.pc
client/tcopy.pc: client/tcopy.pc.in Makefile
	$(FILL_TEMPLATE) $(top_srcdir)/client/tcopy.pc.in >$@

# These need libabigail, and a build with debugging information. New functions pass the check.
abi_file = $(top_srcdir)/client/api/libtcopy.abi
EXTRA_DIST += client/api/libtcopy.abi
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
include client/files/local.mk
include client/transfer/local.mk
include client/ctl/local.mk
include client/python/local.mk
