generated_proto = proto/catalogue.pb-c.c proto/catalogue.pb-c.h proto/tcopy.pb-c.c proto/tcopy.pb-c.h

noinst_LTLIBRARIES += proto/libproto.la
proto_libproto_la_SOURCES = \
	proto/address.c proto/address.h \
	proto/arena.c proto/arena.h \
	proto/frame.c proto/frame.h \
	proto/wire.c proto/wire.h
nodist_proto_libproto_la_SOURCES = $(generated_proto)
proto_libproto_la_LIBADD = $(PROTOBUF_LIBS)

dist_pkgdata_DATA = proto/catalogue.proto proto/tcopy.proto
BUILT_SOURCES += proto/tcopy.pb-c.h
CLEANFILES += $(generated_proto)

proto/tcopy.pb-c.h: $(dist_pkgdata_DATA)
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(top_srcdir) --c_out=. proto/catalogue.proto proto/tcopy.proto
proto/catalogue.pb-c.c proto/catalogue.pb-c.h proto/tcopy.pb-c.c: proto/tcopy.pb-c.h
	@touch -c $@
