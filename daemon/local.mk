daemon_sources = \
	daemon/detach.c daemon/detach.h \
	daemon/id.c daemon/id.h \
	daemon/options.c daemon/options.h \
	daemon/memory/allocator.c daemon/memory/allocator.h \
	daemon/memory/cgroup.c daemon/memory/cgroup.h \
	daemon/memory/heap.c daemon/memory/heap.h \
	daemon/memory/lease.c daemon/memory/lease.h \
	daemon/memory/ownership.c daemon/memory/ownership.h \
	daemon/memory/segments.c daemon/memory/segments.h \
	daemon/recovery/catalogue.c daemon/recovery/catalogue.h \
	daemon/recovery/endpoint.c daemon/recovery/endpoint.h \
	daemon/recovery/inheritance.c daemon/recovery/inheritance.h \
	daemon/recovery/keeper.c daemon/recovery/keeper.h \
	daemon/recovery/notify.c daemon/recovery/notify.h \
	daemon/recovery/record.c daemon/recovery/record.h \
	daemon/recovery/store.c daemon/recovery/store.h \
	daemon/recovery/supervisor.c daemon/recovery/supervisor.h \
	daemon/recovery/version_file.c daemon/recovery/version_file.h \
	daemon/registry/account.c daemon/registry/account.h \
	daemon/registry/bundle.c daemon/registry/bundle.h \
	daemon/registry/edition.c daemon/registry/edition.h \
	daemon/registry/handles.c daemon/registry/handles.h \
	daemon/registry/holdings.c daemon/registry/holdings.h \
	daemon/registry/names.c daemon/registry/names.h \
	daemon/registry/tensor.c daemon/registry/tensor.h \
	daemon/registry/tokens.c daemon/registry/tokens.h \
	daemon/requests/adopt.c \
	daemon/requests/bundles.c \
	daemon/requests/call.c \
	daemon/requests/clients.c \
	daemon/requests/copy.c \
	daemon/requests/create.c \
	daemon/requests/diagnosis.c \
	daemon/requests/fork.c \
	daemon/requests/mappings.c \
	daemon/requests/metrics.c \
	daemon/requests/names.c \
	daemon/requests/requests.c daemon/requests/requests.h \
	daemon/requests/shortage.c \
	daemon/requests/status.c \
	daemon/requests/stop.c \
	daemon/requests/tensors.c \
	daemon/requests/tokens.c \
	daemon/requests/waits.c \
	daemon/server/backlog.c daemon/server/backlog.h \
	daemon/server/connection.c daemon/server/connection.h \
	daemon/server/devices.c daemon/server/devices.h \
	daemon/server/gpu_search.c daemon/server/gpu_search.h \
	daemon/server/listener.c daemon/server/listener.h \
	daemon/server/metrics.c daemon/server/metrics.h \
	daemon/server/missing_gpu.c daemon/server/missing_gpu.h \
	daemon/server/peer.c daemon/server/peer.h \
	daemon/server/restore.c daemon/server/restore.h \
	daemon/server/server.c daemon/server/server.h \
	daemon/server/starter.c daemon/server/starter.h \
	daemon/server/vigil.c daemon/server/vigil.h \
	daemon/trial/channel.c daemon/trial/channel.h \
	daemon/trial/helper.c daemon/trial/helper.h \
	daemon/trial/trial.c daemon/trial/trial.h \
	daemon/work/batch.c daemon/work/batch.h \
	daemon/work/buffers.c daemon/work/buffers.h \
	daemon/work/moves.c daemon/work/moves.h \
	daemon/work/order.c daemon/work/order.h \
	daemon/work/worker.c daemon/work/worker.h

bin_PROGRAMS += bin/tcopyd
bin_tcopyd_SOURCES = daemon/main.c $(daemon_sources)
bin_tcopyd_LDADD = proto/libproto.la src/libcore.la $(EVENT_LIBS)
