/* SPDX-License-Identifier: Apache-2.0 */
/* The rules and the frames of verdict.c. Of four rules, two are names, one a range, one an address.
 */
#pragma once

#include "base/buffer.h"
#include "policy-compiler/policy.h"

struct talk {
	struct address local, remote;
	uint16_t local_port;
};

struct frame {
	uint8_t bytes[256];
	size_t size;
};

static inline bool rule_has_name(uint32_t rule)
{
	return rule % 2;
}

struct name_key rule_name(uint32_t rule);
/* One that the rule covers, and no other does. */
struct address rule_address(uint32_t rule);
struct buffer rules_text(const char *policy_name, uint32_t count);
struct policy *rules_compile(const struct buffer *text);

struct frame frame_syn(const struct talk *talk);
struct frame frame_syn_answer(const struct talk *talk);
/* The shortest there is, since parsing costs the same under any policy. */
struct frame frame_hello(const struct talk *talk, const char *name);
struct frame frame_reset(const struct talk *talk);
