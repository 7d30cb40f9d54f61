/* SPDX-License-Identifier: Apache-2.0 */
/* One rule of the learned policy, under the comments that explain it. */
#include "agent/author/study_writer.h"
#include "agent/report/fact.h"
#include "base/json.h"
#include "policy-compiler/range.h"
#include "policy-compiler/request.h"

#define PORT_DIGITS 5

static void explain_rule(struct study_writer *writer, const struct need *rule)
{
	_cleanup_buffer_ struct buffer line = {}, risks = {};
	const char *program, *before = ", by ";
	json_t *seen;
	char *rest;

	buffer_printf(&line, AS_COUNTED, COUNTED(rule->flows, "connection"));
	json_object_foreach(rule->programs, program, seen) {
		buffer_printf(&line, "%s%.40s%s", before, program,
		              json_is_true(seen) ? "" : " (probably)");
		before = ", ";
	}
	if (!rule->withheld && !rule->proxy)
		buffer_printf(&line, "; sent %s, received %s", number_as_size(rule->sent).text,
		              number_as_size(rule->received).text);
	writer_comment(writer, 4, "%s%s",
	               rule->withheld ? "Refused at the time, so not granted: " : "", line.data);
	if (rule->marks & NEED_UNREAD && !rule->tls)
		writer_comment(writer, 4,
		               "Not read; if it is TLS from the first byte, drop 'tls: false'.");
	else if (rule->marks & NEED_UNREAD && rule->port != HTTPS_PORT)
		writer_comment(writer, 4, "Not read, and taken for TLS by its port.");
	if (rule->marks & NEED_GUESSED_NAME)
		writer_comment(writer, 4,
		               "Other names gave the same address, so this one is a guess.");
	if (rule->marks & NEED_QUIC)
		writer_comment(writer, 4, "It tried QUIC too, and will fall back to TCP.");
	if (rule->marks & NEED_BROKERED)
		writer_comment(writer, 4,
		               "It went through the broker, whose settings are not in the log.");
	need_list_risks(rule, &risks);
	rest = risks.data;
	for (const char *risk; (risk = strsep(&rest, "\n")) && *risk;)
		writer_flag(writer, risk);
}

void writer_patterns(struct study_writer *writer, const char *name, const char *margin)
{
	json_t *table = json_object_get(writer->study->requests, name);
	_cleanup_free_ const char **patterns = json_sorted_keys(table);

	for (const char **pattern = patterns; *pattern; pattern++) {
		bool is_covered = false;
		uint64_t count = 0;

		for (const char **other = patterns; *other; other++) {
			is_covered |= other != pattern && request_pattern_covers(*other, *pattern);
			count += request_pattern_covers(*pattern, *other)
			                 ? table_count(table, *other)
			                 : 0;
		}
		if (is_covered)
			continue;
		buffer_printf(writer->out, "%s- ", margin);
		spell_quoted(writer->out, *pattern);
		buffer_printf(writer->out, " # " AS_COUNTED "\n", COUNTED(count, "request"));
	}
}

static void write_rule(struct study_writer *writer, const struct need *rule, const char *ports)
{
	const char *next = rule->withheld ? "\n    #   " : "\n      ";
	struct buffer *out = writer->out;

	explain_rule(writer, rule);
	buffer_printf(out, "    %s- ", rule->withheld ? "# " : "");
	if (*rule->name) {
		buffer_printf(out, "name: ");
		spell_name(out, rule->name);
	}
	if (*rule->cidr)
		buffer_printf(out, strchr(rule->cidr, ':') ? "%scidr: \"%s\"" : "%scidr: %s",
		              *rule->name ? next : "", rule->cidr);
	if (!rule->tls || strcmp(ports, "443") != 0)
		buffer_printf(out, "%sports: [%s]", next, ports);
	if (rule->udp)
		buffer_printf(out, "%sprotocol: udp", next);
	if (rule->proxy)
		buffer_printf(out, "%sproxy: true", next);
	else if (*rule->name && !rule->tls)
		buffer_printf(out, "%stls: false", next);
	buffer_printf(out, "\n");
	if (!rule->withheld && study_brokers(writer->study, rule->name)) {
		buffer_printf(out, "      broker:\n        requests:\n");
		writer_patterns(writer, rule->name, "          ");
	}
}

static void append_ports(struct buffer *ports, unsigned int from, unsigned int to)
{
	buffer_printf(ports, "%s%u", ports->size ? ", " : "", from);
	if (to != from)
		buffer_printf(ports, "-%u", to);
}

static bool share_rule(const struct need *a, const struct need *b)
{
	_cleanup_free_ char *first = need_key(a), *second = need_key(b);

	return !strncmp(first, second, strlen(first) - PORT_DIGITS);
}

const struct need *writer_rule(struct study_writer *writer, const struct need *first,
                               const struct need *end)
{
	struct need rule = *first;
	json_auto_t *programs = json_copy(first->programs);
	_cleanup_buffer_ struct buffer ports = {};
	unsigned int from = first->port, to = from;
	const struct need *need;

	rule.programs = programs;
	for (need = first + 1; need < end && share_rule(first, need); need++) {
		if (need->merged)
			continue;
		need_absorb(&rule, need);
		if (need->port != to + 1) {
			append_ports(&ports, from, to);
			from = need->port;
		}
		to = need->port;
	}
	append_ports(&ports, from, to);
	rule.port = to;
	write_rule(writer, &rule, ports.data);
	return need;
}
