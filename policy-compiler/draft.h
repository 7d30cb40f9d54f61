/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A policy while its files are being read. As with base/reader.h, failure sticks: the first error
 * is kept and later steps yield harmless values, so a run of them needs one check at its end.
 */
#pragma once

#include "policy-compiler/arena.h"
#include "policy-compiler/phases.h"

#define POLICY_NESTING_MAX 32
#define POLICY_VALUES_MAX 4000000u /* over all files, with aliases expanded */
#define POLICY_VALUE_SIZE_MAX 65536u
#define POLICY_PORT_BLOCKS_MAX 1000000u
#define POLICY_EXTENDS_DEPTH_MAX 16
#define POLICY_FILES_MAX 256
#define POLICY_PUBLISHED_MAX 64
#define POLICY_BROKERED_RULES_MAX 256
#define POLICY_BROKERED_PORTS_MAX 32

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

struct ignored_name {
	const char *name;
	struct policy_place place;
	size_t first_own_rule, end_of_own_rules; /* of its file and what that extends, as read */
	bool is_allowed, contradicts;
};

struct policy_storage {
	struct arena arena;
	const struct ignored_name *ignored; /* sorted */
	size_t ignored_count;
	const char **files; /* the very strings that its places point to */
	size_t file_count;
	size_t holders; /* besides the first; see policy_hold_phase() */
};

struct draft_paths {
	struct path_rule *rules;
	size_t count;
};

struct draft_variable {
	struct policy_variable variable;
	struct policy_place place;
	size_t order; /* of reading: the last one wins */
};

struct draft {
	struct policy *policy; /* scalars go straight into it */
	struct arena *kept;    /* the policy's */
	struct arena scratch;
	struct error *err;
	bool failed;
	struct compiler *compiler; /* NULL unless files are being read */

	size_t values; /* so far, and the bytes of their text */
	size_t value_bytes;

	struct egress_rule *egress;
	size_t egress_count;
	size_t first_own_rule; /* of the file being read, or of what that extends */
	struct upload_budget *budgets;
	size_t budget_count;
	struct labelled *labelled;
	size_t labelled_count;
	struct ignored_name *ignored;
	size_t ignored_count;
	struct draft_paths denied_files;
	struct draft_paths read_only_files;
	struct draft_paths toolchains;
	struct draft_paths denied_programs;
	struct draft_paths allowed_programs;
	struct draft_variable *variables;
	size_t variable_count;
	bool has_socket_families;
	struct draft_phases phases;
};

struct node;

void draft_init(struct draft *draft, struct error *err);
void draft_free(struct draft *draft);
void draft_fail(struct draft *draft, const struct policy_place *place, const char *format, ...)
	_printf_(3, 4);

/* Parses a file that the policy names, and counts it among the policy's own. NULL on failure. */
const struct node *draft_read_named_file(struct draft *draft, const struct node *name,
                                         const char *what);

/* Applies one entry of an `extends`. */
void draft_extend(struct draft *draft, const struct node *entry);

/* Each adds one section of a file. A NULL node is an absent section. */
void draft_read_egress(struct draft *draft, const struct node *node);
void draft_read_ingress(struct draft *draft, const struct node *node);
void draft_read_files(struct draft *draft, const struct node *node);
void draft_read_exec(struct draft *draft, const struct node *node);
void draft_read_kernel(struct draft *draft, const struct node *node);
void draft_read_workspace(struct draft *draft, const struct node *node);
void draft_read_limits(struct draft *draft, const struct node *node);
void draft_read_approvals(struct draft *draft, const struct node *node);
void draft_read_env(struct draft *draft, const struct node *node);
void draft_read_permit(struct draft *draft, const struct node *node);
/* Absent ports are 443 for a name, and otherwise all. */
void draft_read_ports(struct draft *draft, const struct node *node, bool named,
                      struct egress_rule *rule);
const Terms__Terms *draft_read_broker(struct draft *draft, const struct node *node);

/* These two keep the policy's lists in their canonical form as they grow. */
void draft_publish(struct draft *draft, const struct published_port *entry);
void draft_permit_names(struct draft *draft, const struct egress_rule *rule);

/* Of sorted rules, drops the TLS rules whose name and ports are brokered. Returns the new count. */
size_t draft_drop_superseded(struct draft *draft, struct egress_rule *rules, size_t count);
/* Once the policy has its rules: refuses any that would lead around a broker. */
void draft_refuse_detours(struct draft *draft);

/* Once all files are read: stops ignoring the names that another file allows. */
void draft_let_rules_win(struct draft *draft);
/* Once the policy has its rules: keeps each ignored name once, and refuses one that is allowed. */
void draft_finish_ignored(struct draft *draft);

/* Moves the lists into the policy in their canonical form, and refuses contradictions. */
void draft_finish(struct draft *draft);

void policy_set_digest(struct policy *policy);
