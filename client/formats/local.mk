client_libclient_la_SOURCES += \
	client/formats/checkpoint.c client/formats/checkpoint.h \
	client/formats/config.c client/formats/config.h \
	client/formats/contents.c client/formats/contents.h \
	client/formats/digest.h \
	client/formats/fill.c client/formats/fill.h \
	client/formats/folder.c client/formats/folder.h \
	client/formats/format.c client/formats/format.h \
	client/formats/hub.c client/formats/hub.h \
	client/formats/wrong_format.c client/formats/wrong_format.h \
	client/formats/input.c client/formats/input.h \
	client/formats/json_stream.c client/formats/json_stream.h \
	client/formats/keys.c client/formats/keys.h \
	client/formats/load.c \
	client/formats/meter.c client/formats/meter.h \
	client/formats/npy.h \
	client/formats/npy_dtype.c \
	client/formats/npy_read.c \
	client/formats/npy_write.c \
	client/formats/once.c client/formats/once.h \
	client/formats/pieces.c client/formats/pieces.h \
	client/formats/replacement.c client/formats/replacement.h \
	client/formats/safetensors.h \
	client/formats/safetensors_dtype.c \
	client/formats/safetensors_read.c \
	client/formats/safetensors_write.c \
	client/formats/save.c \
	client/formats/shards.c client/formats/shards.h \
	client/formats/source.c client/formats/source.h \
	client/formats/tie_notes.c client/formats/tie_notes.h \
	client/formats/ties.c client/formats/ties.h
