#include "client/channel/member.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "src/device/host/memfd.h"
#include "src/device/host/private_pages.h"

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct member *members;

void member_init(struct member *member, const struct member_type *type, const char *name)
{
	member->type = type;
	member->n_refs = 1;
	member->line = -1;
	member->readiness = (struct readiness){ -1, -1, -1, NO_DEADLINE };
	text_append(&member->title, "the channel %s", text_quote(name).chars);
	pthread_mutex_init(&member->lock, NULL);
	pthread_cond_init(&member->changed, NULL);

	pthread_mutex_lock(&list_lock);
	DL_APPEND(members, member);
	pthread_mutex_unlock(&list_lock);
}

void close_descriptor(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static void close_descriptors(struct member *member)
{
	member->type->close_descriptors(member);
	close_descriptor(&member->line);
	close_descriptor(&member->readiness.fd);
	close_descriptor(&member->readiness.bell_fd);
	close_descriptor(&member->readiness.timer_fd);
}

static void free_frames(struct member *member)
{
	for (uint64_t i = 0; member->frames && i < member->ring.settings.n_slots; i++) {
		tcopy_frame *frame = &member->frames[i];

		description_deinit(&frame->description);
		if (frame->has_private)
			private_pages_unmap(frame->private_base, frame_offset(frame),
			                    frame_offset(frame) + member->ring.settings.slot_bytes);
	}
	free(member->frames);
}

void member_free(struct member *member)
{
	pthread_cond_broadcast(&member->changed);
	pthread_mutex_unlock(&member->lock);
	if (member->has_follower && pthread_equal(member->follower, pthread_self()))
		pthread_detach(member->follower);
	else if (member->has_follower)
		pthread_join(member->follower, NULL);

	pthread_mutex_lock(&list_lock);
	DL_DELETE(members, member);
	close_descriptors(member);
	pthread_mutex_unlock(&list_lock);

	free_frames(member);
	if (member->ring_memory.device)
		memfd_release(&member->ring_memory);
	slots_free(member->slots);
	pthread_cond_destroy(&member->changed);
	pthread_mutex_destroy(&member->lock);
	member->type->free(member);
}

int member_refuse_child(const struct member *member, struct error *error)
{
	return error_set(error, ERROR_UNSUPPORTED,
	                 "this place in %s is from before fork, and is the parent's: %s",
	                 member->title.chars,
	                 member->type->writes ? "create the channel in the process that writes"
	                                      : "subscribe again");
}

void member_review_place(struct member *member)
{
	if (member->has_left && member->n_live_frames == 0 && member->line >= 0)
		shutdown(member->line, SHUT_RDWR);
}

bool members_have_address(uintptr_t address)
{
	const struct member *member;
	bool is_found = false;

	members_lock();
	DL_FOREACH(members, member)
		is_found |= member->slots && address - member->slots->memory.address <
		                                     member->slots->memory.shared.n_bytes;
	members_unlock();
	return is_found;
}

void members_lock(void)
{
	struct member *member;

	pthread_mutex_lock(&list_lock);
	DL_FOREACH(members, member)
		member_lock(member);
}

void members_unlock(void)
{
	struct member *member;

	DL_FOREACH(members, member)
		pthread_mutex_unlock(&member->lock);
	pthread_mutex_unlock(&list_lock);
}

/* A line that the child kept would hide its parent's death, even one that has only just come. */
void members_after_fork(void)
{
	struct member *member;

	DL_FOREACH(members, member) {
		member->is_inherited = true;
		member->has_follower = false;
		member->following = member->unmarked = NULL;
		pthread_cond_init(&member->changed, NULL);
		close_descriptors(member);
		if (member->joining.reply)
			close_descriptor(&member->joining.fd);
	}
}
