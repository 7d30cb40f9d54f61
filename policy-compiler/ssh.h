/* SPDX-License-Identifier: Apache-2.0 */
/* `broker.ssh`: a key that the sandbox may log in with, and never holds. */
#pragma once

#include "base/error.h"
#include "policy-compiler/terms.h"

#define SSH_LIST_MAX 32

/* From a .pub file's line or one of known_hosts, to "TYPE BASE64". */
int policy_parse_host_key(const char *text, struct buffer *out, struct error *err);
/* Appends the key of such a result, as it goes on the wire. */
void policy_host_key_blob(const char *key, struct buffer *out);

Terms__Ssh *draft_read_ssh(struct draft *draft, const struct node *node);
/* False if they have no login in common. NULL meets only NULL. */
bool meet_ssh(const Terms__Ssh *a, const Terms__Ssh *b, struct arena *arena, Terms__Ssh **out);

/* The same two for `users` and `host_keys` alone, to which an operator binds a key. */
Terms__Ssh *draft_read_ssh_logins(struct draft *draft, const struct node *node);
bool meet_ssh_logins(const Terms__Ssh *a, const Terms__Ssh *b, struct arena *arena,
                     Terms__Ssh **out);
