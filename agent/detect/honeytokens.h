/* SPDX-License-Identifier: Apache-2.0 */
/* Credentials that are planted in one sandbox, and that nothing honest has a use for. */
#pragma once

#include "agent/detect/decoy.h"
#include "agent/detect/watching.h"

struct honeytoken {
	const struct path_rule *rule;
	bool is_variable;
	struct decoy decoy;
	char *path; /* of a file, once it is planted */
	int fd; /* with `path`: it follows the file, and keeps any other from getting its inode */
	bool is_planted;
	bool was_used;
};

struct honeytokens {
	struct honeytoken *items;
	size_t count;
	size_t planted_files;
	struct strings needles;
	size_t *owners;       /* beside the needles: an index into `items` */
	struct strings made;  /* folders in the workspace, the deepest last */
	struct buffer missed; /* what could not be planted, and why */
};

/* honeytokens.c */
/* Once the policy is known. A template's warm-up gets none, so no snapshot can hold one. */
int honeytokens_make(struct supervisor *supervisor, struct error *err);
/* Once the start is in the log: a record for each value, with its hash. */
void honeytokens_log(struct supervisor *supervisor);
/* What a broker looks for, as it is. Ends with NULL. */
const char *const *honeytoken_needles(const struct supervisor *supervisor);
/* The broker's word that a request to `host` carried that needle. */
void honeytoken_sighted(struct supervisor *supervisor, size_t needle, const char *host);
void honeytokens_check_name(struct supervisor *supervisor, const char *name);
void honeytokens_check_exec(struct supervisor *supervisor, const struct exec_report *report);
void honeytoken_opened(struct supervisor *supervisor, const struct watched_access *access);

/* planting.c */
/* Once the root is whole. What cannot be planted is told, and fails nothing. */
int honeytokens_plant(struct supervisor *supervisor, struct error *err);
/* Adds those variables that the environment does not have. */
void honeytokens_set_variables(struct supervisor *supervisor, struct strings *environment);
/* Before the write-back. */
void honeytokens_uproot(struct supervisor *supervisor);
