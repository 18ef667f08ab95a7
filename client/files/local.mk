client_libclient_la_SOURCES += \
	client/files/checkpoint.c client/files/checkpoint.h \
	client/files/checkpoint_open.c client/files/checkpoint_open.h \
	client/files/config.c client/files/config.h \
	client/files/contents.c client/files/contents.h \
	client/files/descriptor.c client/files/descriptor.h \
	client/files/digest.h \
	client/files/fill.c client/files/fill.h \
	client/files/fingerprints.c client/files/fingerprints.h \
	client/files/folder.c client/files/folder.h \
	client/files/format.c client/files/format.h \
	client/files/format_table.c client/files/format_table.h \
	client/files/hub.c client/files/hub.h \
	client/files/input.c client/files/input.h \
	client/files/json_stream.c client/files/json_stream.h \
	client/files/keys.c client/files/keys.h \
	client/files/load.c \
	client/files/meter.c client/files/meter.h \
	client/files/npy.h \
	client/files/npy_dtype.c \
	client/files/npy_read.c \
	client/files/npy_write.c \
	client/files/once.c client/files/once.h \
	client/files/pieces.c client/files/pieces.h \
	client/files/pipe_reader.c client/files/pipe_reader.h \
	client/files/replacement.c client/files/replacement.h \
	client/files/safetensors.h \
	client/files/safetensors_dtype.c \
	client/files/safetensors_read.c \
	client/files/safetensors_write.c \
	client/files/save.c \
	client/files/shards.c client/files/shards.h \
	client/files/sink.c client/files/sink.h \
	client/files/source.c client/files/source.h \
	client/files/tie_notes.c client/files/tie_notes.h \
	client/files/ties.c client/files/ties.h \
	client/files/wrong_format.c client/files/wrong_format.h
