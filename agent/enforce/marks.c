/* SPDX-License-Identifier: Apache-2.0 */
/* Marking files and names for the LSM hooks. It needs only `state` and `mark_file_fd`. */
#include <bpf/bpf.h>
#include <string.h>

#include "agent/enforce/enforcer.h"
#include "agent/rootfs/rootfs.h"

static int put_mark(struct enforcer *enforcer, int fd, uint64_t names, struct file_mark mark,
                    uint64_t lead)
{
	uint64_t arguments[] = { enforcer->state->slot, fd, 0, names, lead };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));

	_Static_assert(sizeof(mark) == sizeof(arguments[2]), "a mark travels as one argument");
	memcpy(&arguments[2], &mark, sizeof(mark));
	return bpf_prog_test_run_opts(enforcer->mark_file_fd, &run) ?: (int)run.retval;
}

int enforcer_mark_file(struct enforcer *enforcer, int fd, uint64_t names, struct file_mark mark)
{
	return put_mark(enforcer, fd, names, mark, 0);
}

static uint64_t lead_of(const char *names)
{
	size_t length = strcspn(names, "/");
	uint64_t word = 0;

	memcpy(&word, names, MIN(length, sizeof(word)));
	return file_name_lead(word, length);
}

static uint64_t hash_name(uint64_t hash, const char *name, size_t length)
{
	hash = file_names_mix(hash, length);
	for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
		uint64_t word = 0;

		memcpy(&word, name + at, MIN(length - at, sizeof(word)));
		hash = file_names_mix(hash, word);
	}
	return hash;
}

int enforcer_mark_names(struct enforcer *enforcer, int anchor, const char *names,
                        struct file_mark mark)
{
	const struct file_mark route = { .object = mark.object,
		                         .reason = mark.reason,
		                         .flags = mark.reason ? FILE_ROUTE : 0 };
	uint64_t hash = enforcer->state->names_seed;
	int r = put_mark(enforcer, anchor, 0, (struct file_mark){ .flags = FILE_ANCHOR },
	                 file_mark_concerns_opens(&mark) ? lead_of(names) : 0);

	for (const char *name = names; !r && *name;) {
		size_t length = strcspn(name, "/");

		hash = hash_name(hash, name, length);
		name += length + strspn(name + length, "/");
		r = enforcer_mark_file(enforcer, anchor, hash, *name ? route : mark);
	}
	return r;
}

int enforcer_mark_target(struct enforcer *enforcer, const struct rootfs_target *target,
                         struct file_mark mark)
{
	int r = target->fd < 0 ? 0 : enforcer_mark_file(enforcer, target->fd, 0, mark);

	if (r < 0 || target->anchor < 0)
		return r;
	return enforcer_mark_names(enforcer, target->anchor, target->names, mark);
}
