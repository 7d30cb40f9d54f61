/* SPDX-License-Identifier: Apache-2.0 */
/* containerd's runtime handlers, which runtime classes name, and what each really is. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "cri/cri.h"

enum handler_kind {
	HANDLER_UNKNOWN, /* count on no boundary, and on no view of the workload's calls */
	HANDLER_RUNC,    /* or another that shares the host's kernel */
	HANDLER_GVISOR,
	HANDLER_KATA, /* a virtual machine on this host */
	HANDLER_KATA_CONFIDENTIAL,
	HANDLER_KATA_REMOTE, /* a peer pod: a virtual machine somewhere else */
};

/* A string that is not set is empty. */
struct handler {
	const char *name;
	const char *type;        /* runtime_type */
	const char *path;        /* runtime_path */
	const char *config_path; /* options.ConfigPath */
	const char *snapshotter;
	const char *base_spec;
	const char *cni_dir;
	const json_t *settings; /* all of them, under the names that containerd's JSON has */
	enum handler_kind kind;
};

/* Starts zeroed. */
struct handlers {
	struct handler *items; /* by name */
	size_t count;
	const char *default_name;
	json_t *config; /* the whole of the CRI's configuration; the strings above point into it */
};

int handlers_read(const struct cri *cri, struct handlers *out, struct error *err);
int handlers_parse(const char *config, size_t size, struct handlers *out, struct error *err);
/* An empty name is the default handler's. NULL if there is none. */
const struct handler *handlers_find(const struct handlers *handlers, const char *name);
void handlers_free(struct handlers *handlers);

/* What the name claims. Where containerd can be asked, a handler's `kind` is what counts. */
enum handler_kind handler_kind_of_name(const char *name);
/* runc, gvisor, kata, kata-confidential, kata-remote or unknown. */
const char *handler_kind_name(enum handler_kind kind);

static inline bool handler_kind_is_kata(enum handler_kind kind)
{
	return kind >= HANDLER_KATA;
}
