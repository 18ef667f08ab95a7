client_libclient_la_SOURCES += \
	client/formats/contents.c client/formats/contents.h \
	client/formats/format.c client/formats/format.h \
	client/formats/impostor.c client/formats/impostor.h \
	client/formats/input.c client/formats/input.h \
	client/formats/load.c \
	client/formats/pieces.c client/formats/pieces.h \
	client/formats/replacement.c client/formats/replacement.h \
	client/formats/safetensors.h \
	client/formats/safetensors_dtype.c \
	client/formats/safetensors_read.c \
	client/formats/safetensors_write.c \
	client/formats/save.c
