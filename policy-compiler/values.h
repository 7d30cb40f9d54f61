/* SPDX-License-Identifier: Apache-2.0 */
/* The policy's single values, from text. Errors say what is wrong and how to fix it, not where. */
#pragma once

#include "policy-compiler/policy.h"

#define DIGITS "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"

/* An exact host name: lower case, without the trailing dot. */
int policy_parse_name(const char *text, char out[static NAME_SIZE], struct error *err);
/* "ADDRESS/BITS" or "ADDRESS", into the rule's has_cidr, network and prefix_bits. */
int policy_parse_cidr(const char *text, struct egress_rule *rule, struct error *err);
int policy_parse_port(const char *text, uint16_t *out, struct error *err);
/* "443" or "8000-8100". */
int policy_parse_ports(const char *text, struct port_range *out, struct error *err);
/* An address of the host's to listen on. */
int policy_parse_listener(const char *text, struct address *out, struct error *err);
/* Appends the form that struct path_rule holds. */
int policy_parse_path(const char *text, struct buffer *out, struct error *err);
/* As it is written. The caller frees *out, even on failure. */
int policy_parse_absolute_path(const char *text, char **out, struct error *err);

int policy_parse_size(const char *text, uint64_t *bytes, struct error *err);
/* A size that may be small, but not 0. */
int policy_parse_budget(const char *text, uint64_t *bytes, struct error *err);
int policy_parse_duration(const char *text, uint64_t *ms, struct error *err);
int policy_parse_cpus(const char *text, uint64_t *millicpus, struct error *err);
/* A whole number, with or without the ".0" that some JSON writers add. */
int policy_parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *out,
                       struct error *err);
/* "sha256:" and 64 hex digits, in lower case. */
bool policy_is_digest(const char *text);

/* Without ".", repeated slashes, or any ".." that can be resolved lexically. The caller frees it.
 */
char *policy_normalise_path(const char *path);

/* Whether it lies in /proc, /sys or /dev, which the runtime makes and no rule reaches. */
bool policy_path_is_runtimes(const char *path);

static inline bool policy_path_in_workspace(const char *path)
{
	return *path != '/' && *path != '~';
}
