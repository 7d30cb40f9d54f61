/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/review/remarks.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "policy-compiler/range.h"
#include "policy-compiler/services.h"
#include "policy-compiler/values.h"

void remarks_add(struct remarks *remarks, const char *key, const struct policy_place *place,
                 const char *format, ...)
{
	struct remark *remark = ARRAY_PUSH(remarks->items, remarks->count);
	_cleanup_free_ char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		abort();
	va_end(arguments);
	remark->key = key;
	remark->text = remarks->phase ? xasprintf("in the phase %s: %s", remarks->phase, text)
	                              : TAKE_PTR(text);
	if (place)
		remark->place = *place;
}

void remarks_free(struct remarks *remarks)
{
	while (remarks->count)
		free(remarks->items[--remarks->count].text);
	free(TAKE_PTR(remarks->items));
}

static void append_ports(const struct egress_rule *rule, struct buffer *out)
{
	const struct port_range *ports = rule->ports;
	const char *protocol = rule->udp ? "UDP" : "TCP";

	if (ports->first <= 1 && ports->last == UINT16_MAX)
		return buffer_printf(out, " on any %s port", protocol);
	buffer_printf(out, " on %s port%s", protocol,
	              rule->port_count > 1 || ports->first != ports->last ? "s" : "");
	for (size_t i = 0; i < rule->port_count; i++) {
		buffer_printf(out, "%s %u", i ? "," : "", ports[i].first ?: 1);
		if (ports[i].last != ports[i].first)
			buffer_printf(out, "-%u", ports[i].last);
	}
}

char *words_for_destination(const struct egress_rule *rule)
{
	struct buffer out = {};

	buffer_printf(&out, "%s%s", rule->name ?: "", rule->name && rule->has_cidr ? " in " : "");
	if (rule->has_cidr)
		range_format(&rule->network, rule->prefix_bits, &out);
	append_ports(rule, &out);
	if (rule->proxy)
		buffer_printf(&out, ", as a proxy to the allowed names");
	else if (policy_name_is_sandbox(rule->name))
		buffer_printf(&out, ", another sandbox, which may pass it on");
	else if (!rule->tls)
		buffer_printf(&out, rule->name ? ", or any other site at its addresses"
		                               : ", with any payload");
	return buffer_take(&out);
}

char *words_for_path(const char *path)
{
	if (!strcmp(path, "."))
		return xstrdup("the workspace");
	return xasprintf(policy_path_in_workspace(path) ? "%s in the workspace" : "%s", path);
}

char *words_for_secret(const char *secret, const char *from_file)
{
	return *secret ? xasprintf("the secret '%s'", secret)
	               : xasprintf("the secret in %s", from_file);
}
