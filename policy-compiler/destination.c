/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/destination.h"

#include <string.h>

#include "policy-compiler/range.h"

struct egress_rule destination_of(const struct egress_rule *rule, bool with_range)
{
	struct egress_rule destination = { .name = rule->name, .place = rule->place };

	if (with_range) {
		destination.has_cidr = true;
		destination.network = rule->network;
		destination.prefix_bits = rule->prefix_bits;
	}
	return destination;
}

int destination_compare(const struct egress_rule *a, const struct egress_rule *b)
{
	return strcmp(a->name ?: "", b->name ?: "") ?: range_compare(a, b);
}

void destination_describe(const struct egress_rule *rule, struct buffer *out)
{
	if (rule->name)
		buffer_printf(out, "%s", rule->name);
	else
		range_format(&rule->network, rule->prefix_bits, out);
}
