/*
 * Requests. A handler that fails just returns the error. One that succeeds has replied, or has
 * copied its call and holds the connection, to reply later.
 */
#pragma once

#include "daemon/connection/connection.h"

struct call {
	struct connection *connection;
	uint64_t id;
	unsigned kind;
	int64_t start_ns; /* 0 if no request stands behind it */
};

/* Fails only if the conversation cannot go on. */
int requests_dispatch(struct connection *connection, const struct frame *frame,
                      struct error *error);

/* Takes @fd. */
void call_reply_with_fd(const struct call *call, Tcopy__Reply *reply, int fd);
void call_reply(const struct call *call, Tcopy__Reply *reply);
/* Replies with success and nothing more. */
void call_succeed(const struct call *call);
void call_fail(const struct call *call, const struct error *error);

/* A handle as the protocol describes it. It borrows from the tensor, and must not be moved. */
struct tensor_message {
	Tcopy__Tensor tensor;
	Tcopy__Layout layout;
};

void tensor_message_init(struct tensor_message *message, const struct handle *handle);

void call_reply_with_version(const struct call *call, uint64_t version);

/* These give the caller a new handle, with references of its own. */
int call_reply_with_tensor(const struct call *call, const struct grant *grant, struct error *error);
int call_reply_with_bundle(const struct call *call, const struct grant *grant, struct error *error);

struct served_device;

/* Where the caller's new memory goes, and whose it is. */
int call_place(const struct call *call, ProtobufCBinaryData device, uint32_t mode,
               struct served_device **servedp, struct ownership *ownership, struct error *error);

/* If @error is a lack of memory, adds who holds that of @device. NULL is no device. */
void shortage_name_holders(const struct server *server, const struct device *device,
                           struct error *error);

/* Ends up to @count of them, and with the last, frees the connection's buffers. */
void reservations_end(struct connection *connection, uint64_t count);

/* The lender's connection is closing. */
void adoptions_orphan(struct connection *lender);

/* Answers the watches that the name's new version satisfies. */
void waits_announce(struct server *server, const char *name, uint64_t version);
/* Ends the connection's watches, locks and ephemeral names. */
void presence_end(struct connection *connection);

typedef int request_handler(const struct call *call, const Tcopy__Request *request,
                            struct error *error);

request_handler request_create;                                              /* create.c */
request_handler request_adopt;                                               /* adopt.c */
request_handler request_reinterpret, request_delete, request_inspect;        /* tensors.c */
request_handler request_copy, request_reserve, request_unreserve;            /* copy.c */
request_handler request_map, request_unmap, request_park;                    /* mappings.c */
request_handler request_collect, request_open, request_read_bundle;          /* bundles.c */
request_handler request_publish, request_unpublish, request_list_names;      /* names.c */
request_handler request_watch, request_lock, request_release, request_leave; /* waits.c */
request_handler request_share, request_attach, request_confirm;              /* tokens.c */
request_handler request_revoke, request_revoke_all;                          /* tokens.c */
request_handler request_clone, request_claim;                                /* fork.c */
request_handler request_list_clients;                                        /* clients.c */
request_handler request_hello, request_get_status;                           /* status.c */
request_handler request_get_metrics;                                         /* metrics.c */
request_handler request_diagnose;                                            /* diagnosis.c */
request_handler request_stop;                                                /* stop.c */
