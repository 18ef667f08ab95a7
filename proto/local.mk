schemas = proto/catalogue.proto proto/tcopy.proto proto/sharing_test.proto proto/state.proto
generated_with_header = proto/catalogue.pb-c.c proto/catalogue.pb-c.h proto/tcopy.pb-c.c \
	proto/sharing_test.pb-c.c proto/sharing_test.pb-c.h proto/state.pb-c.c proto/state.pb-c.h
generated_proto = proto/tcopy.pb-c.h $(generated_with_header)

noinst_LTLIBRARIES += proto/libproto.la
proto_libproto_la_SOURCES = \
	proto/address.c proto/address.h \
	proto/arena.c proto/arena.h \
	proto/frame.c proto/frame.h \
	proto/wire.c proto/wire.h
nodist_proto_libproto_la_SOURCES = $(generated_proto)
proto_libproto_la_LIBADD = $(PROTOBUF_LIBS)

pkgdata_DATA = proto/tcopy.proto
EXTRA_DIST += $(schemas)
BUILT_SOURCES += proto/tcopy.pb-c.h
CLEANFILES += $(generated_proto)

# A file that protoc wrote before this header would look stale to the next make.
proto/tcopy.pb-c.h: $(schemas)
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(top_srcdir) --c_out=. $(schemas)
	@touch $(generated_with_header)
$(generated_with_header): proto/tcopy.pb-c.h
	@touch -c $@
