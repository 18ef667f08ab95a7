client_libclient_la_SOURCES += \
	client/transfer/arrival.c client/transfer/arrival.h \
	client/transfer/cuts.c client/transfer/cuts.h \
	client/transfer/digests.c client/transfer/digests.h \
	client/transfer/offer.c client/transfer/offer.h \
	client/transfer/parts.c client/transfer/parts.h \
	client/transfer/stock.c client/transfer/stock.h \
	client/transfer/transfer.c
