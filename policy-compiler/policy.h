/* SPDX-License-Identifier: Apache-2.0 */
/* A policy with `extends` merged and everything in one canonical spelling and order. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "policy-compiler/detect.h"
#include "schemas/attestation.pb-c.h"
#include "schemas/policy_maps.h"
#include "schemas/terms.pb-c.h"

/* Where something was written. `file` is NULL for a default. No part of the digest. */
struct policy_place {
	const char *file;
	unsigned int line;
	unsigned int column;
};

enum policy_trust {
	TRUST_UNSET,
	TRUST_INTERNAL,
	TRUST_AGENT,
	TRUST_UNTRUSTED,
};

enum policy_requirement {
	REQUIRE_BPF_LSM = 1 << 0,
	REQUIRE_LANDLOCK = 1 << 1,
};

struct port_range {
	uint16_t first;
	uint16_t last;
};

struct egress_rule {
	const char *name; /* NULL in an address rule */
	bool has_cidr;
	struct address network;
	uint8_t prefix_bits; /* of the 128-bit form */
	bool udp;
	bool tls;
	bool proxy;       /* only CONNECT passes, to what the other name rules allow */
	bool spares_host; /* one address, but only as part of a range: see range_is_exact() */
	bool stays_open;  /* once the sandbox's egress is narrowed; a proxy does if a name does */
	const struct port_range *ports;
	size_t port_count;
	const Terms__Terms *broker; /* or NULL */
	struct policy_place place;
};

struct published_port {
	uint16_t port; /* in the sandbox */
	uint16_t host_port;
	struct address address; /* of the host's */
	struct policy_place place;
};

struct path_rule {
	const char *path; /* absolute, "~" or "~/...", or relative to the workspace; normalised */
	bool has_action;  /* the rule has its own on_violation */
	enum action action;
	struct policy_place place;
};

struct path_rules {
	const struct path_rule *rules;
	size_t count;
};

struct policy_variable {
	const char *name;
	const char *value; /* NULL: passed on from the caller */
};

struct policy_limits { /* 0 where the policy sets none */
	uint64_t millicpus;
	uint64_t memory_bytes;
	uint64_t pids;
	uint64_t disk_bytes;
	uint64_t time_ms;
	struct policy_place time_place;
};

struct permitted_listener {
	struct port_range ports; /* of the host's */
	struct address address;
};

enum service_scope {
	SERVICES_NONE,
	SERVICES_SAME_TENANT,
	SERVICES_ANY_TENANT,
};

struct policy_services {               /* see services.h */
	struct service_entry *entries; /* sorted */
	size_t count;
};

struct policy_permit {               /* what a policy under this one may have besides */
	struct egress_rule names[3]; /* for any public name: TLS, other TCP, UDP */
	size_t name_count;
	struct permitted_listener *listeners;
	size_t listener_count;
	enum service_scope services;
	uint64_t state_bytes; /* any state of up to this size, for one workspace */
};

struct policy_states {              /* see state.h */
	struct policy_state *items; /* sorted by name */
	size_t count;
};

struct policy_models {              /* see models.h */
	struct policy_model *items; /* sorted by name */
	size_t count;
};

struct policy {
	const char *name; /* "" when it has none */
	const char *path; /* of its outermost file */
	uint8_t digest[POLICY_DIGEST_SIZE];
	char digest_text[sizeof("sha256:") + 2 * POLICY_DIGEST_SIZE];
	enum policy_trust trust;
	unsigned int requirements;

	const struct egress_rule *egress;
	size_t egress_count;
	const struct upload_budget *budgets; /* see budgets.h */
	size_t budget_count;
	const struct labelled *labelled; /* see labelled.h */
	size_t labelled_count;
	struct policy_settings settings;
	bool asks; /* egress.on_violation: ask, which to the kernel is `deny` */
	const struct published_port *published; /* ingress.publish */
	size_t published_count;
	struct policy_services services; /* ingress.services */

	struct path_rules denied_files;
	struct path_rules read_only_files;
	struct path_rules toolchains; /* files.toolchains: host folders shown read-only */
	enum action files_action;
	struct path_rules denied_programs;
	struct path_rules allowed_programs; /* empty: any that is not denied */
	enum action exec_action;
	enum action modules_action; /* ACTION_KILL or ACTION_DENY */
	bool privileged;            /* the command is the real root of its guest */
	struct policy_place privileged_place;
	unsigned int gpu_count;
	struct policy_place gpu_place;
	const Attest__Reference *confidential; /* or NULL; see confidential.h */
	struct policy_place confidential_place;

	bool live_workspace; /* workspace.mode: staged | live */
	struct policy_limits limits;
	uint64_t approval_ms;                      /* approvals.timeout; 0 for the default */
	const struct policy_variable *environment; /* env.pass and env.set */
	size_t environment_count;

	struct policy_states state;
	struct policy_models models;
	struct policy_detect detect;
	struct policy_permit permit;
	struct policy_phase *phases; /* see phases.h */
	size_t phase_count;
	struct policy *whole;      /* only in the policy of one phase */
	struct bounding *bounding; /* only in an intersection; see intersect.h */

	struct policy_storage *storage; /* owns all of the above */
};

/* A policy's text that is applied after the file, such as what a command line's options say. */
struct policy_addition {
	const char *label; /* in place of a file's name */
	const char *text;
};

/* The compiler opens nothing itself. */
struct policy_loader {
	/* Appends the file's contents, or returns -errno. Paths are lexically normalised. */
	int (*read)(void *context, const char *path, struct buffer *out);
	void *context;
	const char *profile_dir; /* profile NAME is read as PROFILE_DIR/NAME.yaml */
	/* Optional, to improve an error: appends each profile's name with its NUL. */
	void (*list_profiles)(const char *profile_dir, struct buffer *out);
	const struct policy_addition *additions;
	size_t addition_count;
};

#define POLICY_FILE_MAX (32u << 20)

/*
 * Compiles the file at `path` as if it also extended `profiles`, a NULL-terminated list. Either
 * may be NULL. Errors read "FILE:LINE:COLUMN: what is wrong", and come with -EINVAL unless
 * `path` itself cannot be read.
 */
int policy_compile(const struct policy_loader *loader, const char *path,
                   const char *const *profiles, struct policy **out, struct error *err);
void policy_free(struct policy *policy);
DEFINE_CLEANUP(struct policy *, policy_free)

#define POLICY_APPROVAL_DEFAULT_MS 300000

static inline uint64_t policy_approval_ms(const struct policy *policy)
{
	return policy->approval_ms ?: POLICY_APPROVAL_DEFAULT_MS;
}

const char *policy_action_name(enum action action);
/* The rule as one line of YAML with its place: "{name: a.example, ports: [443]} (p.yaml:4)". */
void policy_describe_egress_rule(const struct egress_rule *rule, struct buffer *out);
/* The same with what its broker allows, which is otherwise left out. */
void policy_describe_rule_in_full(const struct egress_rule *rule, struct buffer *out);
/* "ingress.publish: {port: 3000, host_port: 8080, address: 127.0.0.1} (p.yaml:4)". */
void policy_describe_published_port(const struct published_port *entry, struct buffer *out);
/* "files.deny: ~/.ssh (p.yaml:9)", where `key` is "files.deny". */
void policy_describe_path_rule(const char *key, const struct path_rule *rule, struct buffer *out);

/* Whether the path is one of the list's or lies in one, as both are spelled. */
bool path_rules_hold(const struct path_rules *list, const char *path);
/* The caller frees the absolute path. */
char *policy_expand_path(const char *path, const char *home, const char *workspace);
/* What opening a file that `rule` denies leads to. */
enum action policy_file_action(const struct policy *policy, const struct path_rule *rule,
                               bool inside_workspace);
