/* The handler of each kind of request, and the file that it is in. */
#pragma once

#include "daemon/requests/replies.h"

typedef int request_handler(const struct call *call, const Tcopy__Request *request,
                            struct error *error);

request_handler request_create;                                              /* create.c */
request_handler request_adopt;                                               /* adopt.c */
request_handler request_reinterpret, request_delete, request_inspect;        /* tensors.c */
request_handler request_copy, request_reserve, request_unreserve;            /* copy.c */
request_handler request_map, request_unmap, request_park;                    /* mappings.c */
request_handler request_collect, request_read_bundle, request_take;          /* bundles.c */
request_handler request_open, request_prefetch, request_evict;               /* tiers.c */
request_handler request_publish, request_unpublish, request_list_names;      /* names.c */
request_handler request_watch, request_lock, request_release, request_leave; /* waits.c */
request_handler request_share, request_attach, request_confirm;              /* tokens.c */
request_handler request_revoke, request_revoke_all;                          /* tokens.c */
request_handler request_clone, request_claim, request_witness;               /* fork.c */
request_handler request_join, request_map_channel, request_list_channels;    /* channels.c */
request_handler request_list_clients;                                        /* clients.c */
request_handler request_hello, request_get_status, request_stop;             /* status.c */
request_handler request_get_metrics;                                         /* metrics.c */
request_handler request_diagnose;                                            /* diagnosis.c */
