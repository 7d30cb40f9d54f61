/* SPDX-License-Identifier: Apache-2.0 */
/* What a request to a git host is for, by its method, path and query. */
#pragma once

#include "policy-compiler/git_terms.h"

enum git_service {
	GIT_NONE,      /* no server would take it for git's */
	GIT_AMBIGUOUS, /* some server might */
	GIT_LFS,
	GIT_FILE, /* a read of the dumb protocol */
	GIT_ADVERTISE,
	GIT_FETCH,
	GIT_PUSH,
};

struct git_target {
	enum git_service service;
	/* From GIT_FILE on: */
	char repository[GIT_NAME_MAX + 1]; /* as a policy spells it */
	size_t base_length;                /* of the path's part that names it */
};

/* The path is normalised. */
struct git_target git_target_of(const char *method, const char *path, const char *query);
/*
 * For a request that nothing inspects: GIT_PUSH or GIT_FETCH if some server might serve it as that,
 * else GIT_NONE. Where the repository is not certain, it is "".
 */
struct git_target git_target_at_worst(const char *method, const char *path, const char *query);
