# The store, and what it is built on.
store_sources = \
	daemon/devices/device_options.h \
	daemon/devices/devices.c daemon/devices/devices.h \
	daemon/devices/gpu_search.c daemon/devices/gpu_search.h \
	daemon/devices/home.c daemon/devices/home.h \
	daemon/devices/missing_gpu.c daemon/devices/missing_gpu.h \
	daemon/devices/sharing_test.c daemon/devices/sharing_test.h \
	daemon/devices/starter.c daemon/devices/starter.h \
	daemon/devices/test_helper.c daemon/devices/test_helper.h \
	daemon/devices/test_pipe.c daemon/devices/test_pipe.h \
	daemon/disk/ceiling.c daemon/disk/ceiling.h \
	daemon/disk/chunk.c daemon/disk/chunk.h \
	daemon/disk/claim.c daemon/disk/claim.h \
	daemon/disk/contents.c daemon/disk/contents.h \
	daemon/disk/file.c daemon/disk/file.h \
	daemon/disk/folder.c daemon/disk/folder.h \
	daemon/disk/index.c daemon/disk/index.h \
	daemon/disk/name_file.c daemon/disk/name_file.h \
	daemon/disk/name_key.h \
	daemon/disk/reading.c daemon/disk/reading.h \
	daemon/disk/scan.c daemon/disk/scan.h \
	daemon/disk/stored.c daemon/disk/stored.h \
	daemon/disk/writing.c daemon/disk/writing.h \
	daemon/memory/allocator.c daemon/memory/allocator.h \
	daemon/memory/cgroup.c daemon/memory/cgroup.h \
	daemon/memory/heap.c daemon/memory/heap.h \
	daemon/memory/lease.c daemon/memory/lease.h \
	daemon/memory/leaseholder.c daemon/memory/leaseholder.h \
	daemon/memory/ownership.c daemon/memory/ownership.h \
	daemon/memory/run.c daemon/memory/run.h \
	daemon/memory/segments.c daemon/memory/segments.h \
	daemon/memory/trimmer.c daemon/memory/trimmer.h \
	daemon/store/account.c daemon/store/account.h \
	daemon/store/adoption.c daemon/store/adoption.h \
	daemon/store/bundle.c daemon/store/bundle.h \
	daemon/store/channel.c daemon/store/channel.h \
	daemon/store/channels.c daemon/store/channels.h \
	daemon/store/creation.c daemon/store/creation.h \
	daemon/store/deletion.c daemon/store/deletion.h \
	daemon/store/follower.c daemon/store/follower.h \
	daemon/store/handles.c daemon/store/handles.h \
	daemon/store/joining.c daemon/store/joining.h \
	daemon/store/lru.c daemon/store/lru.h \
	daemon/store/movable.c daemon/store/movable.h \
	daemon/store/names.c daemon/store/names.h \
	daemon/store/object.h \
	daemon/store/placement.c daemon/store/placement.h \
	daemon/store/publishing.c daemon/store/publishing.h \
	daemon/store/saving.c daemon/store/saving.h \
	daemon/store/session.c daemon/store/session.h \
	daemon/store/session_chores.c daemon/store/session_chores.h \
	daemon/store/shortage.c daemon/store/shortage.h \
	daemon/store/spares.c daemon/store/spares.h \
	daemon/store/storage.c daemon/store/storage.h \
	daemon/store/store.c daemon/store/store.h \
	daemon/store/survey.c daemon/store/survey.h \
	daemon/store/tensor.c daemon/store/tensor.h \
	daemon/store/tokens.c daemon/store/tokens.h \
	daemon/store/turns.c daemon/store/turns.h \
	daemon/store/update.c daemon/store/update.h \
	daemon/store/version.c daemon/store/version.h \
	daemon/store/waits.c daemon/store/waits.h \
	daemon/store/write_back.c daemon/store/write_back.h \
	daemon/work/chores.c daemon/work/chores.h \
	daemon/work/id.c daemon/work/id.h \
	daemon/work/pool.c daemon/work/pool.h \
	daemon/work/progress.h \
	daemon/work/waiter.h \
	daemon/work/worker.c daemon/work/worker.h

daemon_sources = \
	$(store_sources) \
	daemon/connection/backlog.c daemon/connection/backlog.h \
	daemon/connection/busy_poll.c daemon/connection/busy_poll.h \
	daemon/connection/connection.c daemon/connection/connection.h \
	daemon/connection/exit_watch.c daemon/connection/exit_watch.h \
	daemon/connection/peer.c daemon/connection/peer.h \
	daemon/copy/buffers.c daemon/copy/buffers.h \
	daemon/copy/copy_job.c daemon/copy/copy_job.h \
	daemon/copy/copy_queue.c daemon/copy/copy_queue.h \
	daemon/copy/moves.c daemon/copy/moves.h \
	daemon/persist/catalogue.c daemon/persist/catalogue.h \
	daemon/persist/channel_record.c daemon/persist/channel_record.h \
	daemon/persist/format_1.c daemon/persist/format_1.h \
	daemon/persist/inheritance.c daemon/persist/inheritance.h \
	daemon/persist/keeper.c daemon/persist/keeper.h \
	daemon/persist/notify.c daemon/persist/notify.h \
	daemon/persist/record.c daemon/persist/record.h \
	daemon/persist/restore.c daemon/persist/restore.h \
	daemon/persist/restore_bundle.c daemon/persist/restore_bundle.h \
	daemon/persist/restore_channel.c daemon/persist/restore_channel.h \
	daemon/persist/restore_folder.c daemon/persist/restore_folder.h \
	daemon/persist/salvage.c daemon/persist/salvage.h \
	daemon/persist/version_file.c daemon/persist/version_file.h \
	daemon/requests/adopt.c \
	daemon/requests/bundles.c \
	daemon/requests/call.c daemon/requests/call.h \
	daemon/requests/channels.c \
	daemon/requests/clients.c \
	daemon/requests/copy.c \
	daemon/requests/counters.c daemon/requests/counters.h \
	daemon/requests/create.c \
	daemon/requests/diagnosis.c \
	daemon/requests/fork.c \
	daemon/requests/handlers.h \
	daemon/requests/mappings.c \
	daemon/requests/metrics.c \
	daemon/requests/names.c \
	daemon/requests/replies.c daemon/requests/replies.h \
	daemon/requests/requests.c daemon/requests/requests.h \
	daemon/requests/status.c \
	daemon/requests/tensors.c \
	daemon/requests/tiers.c \
	daemon/requests/tokens.c \
	daemon/requests/waits.c \
	daemon/tiers/ascent.c daemon/tiers/ascent.h \
	daemon/tiers/descent.c daemon/tiers/descent.h \
	daemon/tiers/move.c daemon/tiers/move.h \
	daemon/tiers/rebuild.c daemon/tiers/rebuild.h \
	daemon/tiers/room.c daemon/tiers/room.h \
	daemon/tiers/selection.c daemon/tiers/selection.h \
	daemon/tiers/tiers.c daemon/tiers/tiers.h \
	daemon/tiers/transfer.c daemon/tiers/transfer.h \
	daemon/tiers/vacancy.c daemon/tiers/vacancy.h \
	daemon/tiers/writer_review.c daemon/tiers/writer_review.h \
	daemon/service/descriptor_store.c daemon/service/descriptor_store.h \
	daemon/service/detach.c daemon/service/detach.h \
	daemon/service/endpoint.c daemon/service/endpoint.h \
	daemon/service/listener.c daemon/service/listener.h \
	daemon/service/options.c daemon/service/options.h \
	daemon/service/server.c daemon/service/server.h \
	daemon/service/state.c daemon/service/state.h \
	daemon/service/stop.c daemon/service/stop.h \
	daemon/service/supervisor.c daemon/service/supervisor.h

bin_PROGRAMS += bin/tcopyd
bin_tcopyd_SOURCES = daemon/service/main.c $(daemon_sources)
bin_tcopyd_LDADD = proto/libproto.la src/libcore.la $(EVENT_LIBS)
