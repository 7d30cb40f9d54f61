/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/review/remarks.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/alloc.h"
#include "policy-compiler/range.h"
#include "policy-compiler/services.h"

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
	return xasprintf(strchr("/~", *path) ? "%s" : "%s in the workspace", path);
}

char *words_for_secret(const char *secret, const char *from_file)
{
	return *secret ? xasprintf("the secret '%s'", secret)
	               : xasprintf("the secret in %s", from_file);
}

struct unit {
	uint64_t size;
	const char *name;
};

/* The list ends with the unit of size 1. */
static struct amount amount_in(uint64_t number, const struct unit *unit)
{
	struct amount amount;

	while (number % unit->size)
		unit++;
	snprintf(amount.text, sizeof(amount.text), "%" PRIu64 "%s", number / unit->size,
	         unit->name);
	return amount;
}

struct amount amount_of_bytes(uint64_t bytes)
{
	return amount_in(bytes, (struct unit[]){ { 1 << 30, "GiB" },
	                                         { 1 << 20, "MiB" },
	                                         { 1 << 10, "KiB" },
	                                         { 1, " bytes" } });
}

struct amount amount_of_time(uint64_t ms)
{
	return amount_in(
		ms,
		(struct unit[]){ { 3600000, "h" }, { 60000, "m" }, { 1000, "s" }, { 1, "ms" } });
}

struct amount amount_of_processors(uint64_t thousandths)
{
	return amount_in(thousandths, (struct unit[]){ { 1000, "" }, { 1, "m" } });
}

struct amount amount_of_things(uint64_t count)
{
	return amount_in(count, &(struct unit){ 1, "" });
}
