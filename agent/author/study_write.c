/* SPDX-License-Identifier: Apache-2.0 */
/* The learned policy as YAML. All of it is printable ASCII, so no text can leave its comment. */
#include <inttypes.h>

#include "agent/author/study.h"
#include "agent/report/fact.h"
#include "base/alloc.h"
#include "base/text.h"
#include "evidence/event_time.h"
#include "policy-compiler/range.h"
#include "policy-compiler/requests.h"
#include "policy-compiler/values.h"

#define COMMENT_MAX 400
#define COMMENTS_LISTED 100
#define PORT_DIGITS 5
#define COUNTED(count, noun) (uint64_t)(count), (noun), (count) == 1 ? "" : "s"
#define AS_COUNTED "%" PRIu64 " %s%s"

struct writer {
	const struct study *study;
	struct buffer *out;
	size_t risks;
};

static _printf_(3, 4) void comment(struct writer *writer, int indent, const char *format, ...)
{
	char text[COMMENT_MAX];
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	buffer_printf(writer->out, "%*s# ", indent, "");
	for (const unsigned char *at = (unsigned char *)text; *at; at++)
		buffer_printf(writer->out, *at < ' ' || *at > '~' ? "\\x%02x" : "%c", *at);
	buffer_printf(writer->out, "%s\n", length >= COMMENT_MAX ? "..." : "");
}

static void flag(struct writer *writer, const char *risk)
{
	writer->risks++;
	comment(writer, 4, "RISK: %s", risk);
}

/* A JSON string is a YAML one, but for a character past U+FFFF. */
static void write_quoted(struct buffer *out, const char *text)
{
	json_auto_t *string = json_string(text);
	_cleanup_free_ char *quoted = json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);

	buffer_printf(out, "%s", quoted ?: "\"\"");
}

static void write_name(struct buffer *out, const char *name)
{
	buffer_printf(out, strchr(name, '.') ? "%s" : "\"%s\"", name); /* such as null */
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Ends with NULL. The caller frees the list alone. */
static const char **sorted_keys(json_t *table)
{
	const char **keys = (const char **)xcalloc(json_object_size(table) + 1, sizeof(*keys));
	size_t count = 0;

	for (void *at = json_object_iter(table); at; at = json_object_iter_next(table, at))
		keys[count++] = json_object_iter_key(at);
	qsort((void *)keys, count, sizeof(*keys), compare_texts);
	return keys;
}

static uint64_t count_of(const json_t *table, const char *key)
{
	return json_integer_value(json_object_get(table, key));
}

static void write_head(struct writer *writer)
{
	const struct study *study = writer->study;
	const char *sandbox;
	size_t listed = 0;
	json_t *attempt;

	comment(writer, 0, "Learned from " AS_COUNTED ", %s to %s.", COUNTED(study->runs, "run"),
	        event_time_format(study->first_ns, 0).text,
	        event_time_format(study->last_ns, 0).text);
	comment(writer, 0, "It allows whatever they did, good or bad. Read each rule before use.");
	if (study->covered)
		comment(writer, 0, "What it extends already allows " AS_COUNTED ".",
		        COUNTED(study->covered, "connection"));
	if (study->lost)
		comment(writer, 0, "INCOMPLETE: the log lost " AS_COUNTED " of these runs.",
		        COUNTED(study->lost, "event"));
	if (study->untracked)
		comment(writer, 0,
		        "INCOMPLETE: there was no room for " AS_COUNTED "; pick fewer runs.",
		        COUNTED(study->untracked, "event"));
	if (study->unfinished)
		comment(writer, 0, "INCOMPLETE: " AS_COUNTED " had not ended.",
		        COUNTED(study->unfinished, "run"));
	if (json_object_size(study->killed))
		comment(writer, 0, "INCOMPLETE: a kill cut " AS_COUNTED " short.",
		        COUNTED(json_object_size(study->killed), "run"));
	json_object_foreach(study->killed, sandbox, attempt) {
		if (listed++ < COMMENTS_LISTED)
			comment(writer, 0, "  %s: %s", sandbox, json_string_value(attempt));
	}
	buffer_printf(writer->out, "version: 1\n");
	if (study->policy_name) {
		buffer_printf(writer->out, "name: ");
		write_quoted(writer->out, study->policy_name);
		buffer_printf(writer->out, "\n");
	}
	for (size_t i = 0; study->extends && study->extends[i]; i++) {
		buffer_printf(writer->out, i ? ", " : "extends: [");
		write_quoted(writer->out, study->extends[i]);
		buffer_printf(writer->out, "%s", study->extends[i + 1] ? "" : "]\n");
	}
}

static void explain_rule(struct writer *writer, const struct need *rule)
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
	comment(writer, 4, "%s%s", rule->withheld ? "Refused at the time, so not granted: " : "",
	        line.data);
	if (rule->marks & NEED_UNREAD && !rule->tls)
		comment(writer, 4,
		        "Not read; if it is TLS from the first byte, drop 'tls: false'.");
	else if (rule->marks & NEED_UNREAD && rule->port != HTTPS_PORT)
		comment(writer, 4, "Not read, and taken for TLS by its port.");
	if (rule->marks & NEED_GUESSED_NAME)
		comment(writer, 4, "Other names gave the same address, so this one is a guess.");
	if (rule->marks & NEED_QUIC)
		comment(writer, 4, "It tried QUIC too, and will fall back to TCP.");
	if (rule->marks & NEED_BROKERED)
		comment(writer, 4,
		        "It went through the broker, whose settings are not in the log.");
	need_list_risks(rule, &risks);
	rest = risks.data;
	for (const char *risk; (risk = strsep(&rest, "\n")) && *risk;)
		flag(writer, risk);
}

static void write_patterns(struct writer *writer, const char *name, const char *margin)
{
	json_t *table = json_object_get(writer->study->requests, name);
	_cleanup_free_ const char **patterns = sorted_keys(table);

	for (const char **pattern = patterns; *pattern; pattern++) {
		bool is_covered = false;
		uint64_t count = 0;

		for (const char **other = patterns; *other; other++) {
			is_covered |= other != pattern && request_pattern_covers(*other, *pattern);
			count += request_pattern_covers(*pattern, *other) ? count_of(table, *other)
			                                                  : 0;
		}
		if (is_covered)
			continue;
		buffer_printf(writer->out, "%s- ", margin);
		write_quoted(writer->out, *pattern);
		buffer_printf(writer->out, " # " AS_COUNTED "\n", COUNTED(count, "request"));
	}
}

static void write_rule(struct writer *writer, const struct need *rule, const char *ports)
{
	const char *next = rule->withheld ? "\n    #   " : "\n      ";
	struct buffer *out = writer->out;

	explain_rule(writer, rule);
	buffer_printf(out, "    %s- ", rule->withheld ? "# " : "");
	if (*rule->name) {
		buffer_printf(out, "name: ");
		write_name(out, rule->name);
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
		write_patterns(writer, rule->name, "          ");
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

/* Writes the needs from `first` on that differ only in ports, and returns where they end. */
static const struct need *write_alike(struct writer *writer, const struct need *first,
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

static void write_egress(struct writer *writer)
{
	const struct study *study = writer->study;
	_cleanup_free_ const char **names = sorted_keys(study->lookups);
	bool needs_action = !study->base || study->base->settings.egress_action == ACTION_AUDIT;
	size_t start = writer->out->size, bare, listed = 0;

	buffer_printf(writer->out, "egress:\n");
	bare = writer->out->size;
	for (size_t i = 0; i < study->need_count; i++) {
		if (study->needs[i].merged)
			continue;
		buffer_printf(writer->out, "%s", listed++ ? "" : "  allow:\n");
		i = write_alike(writer, &study->needs[i], study->needs + study->need_count) -
		    study->needs - 1;
	}
	listed = 0;
	for (const char **name = names; *name; name++) {
		/* Past the limit, a name that was reached may be missing from the table. */
		if (json_object_get(study->reached, *name) ||
		    json_object_size(study->reached) == STUDY_ENTRIES_MAX)
			continue;
		if (!listed++)
			buffer_printf(writer->out,
			              "  ignore: # looked up, and never connected to\n");
		if (name_looks_like_data(*name))
			flag(writer,
			     "the name looks like data, and an audit sends lookups upstream");
		buffer_printf(writer->out, "    - ");
		write_name(writer->out, *name);
		buffer_printf(writer->out, " # " AS_COUNTED "\n",
		              COUNTED(count_of(study->lookups, *name), "lookup"));
	}
	if (needs_action)
		buffer_printf(writer->out, "  on_violation: kill\n");
	if (writer->out->size == bare)
		buffer_truncate(writer->out, start);
}

static void write_programs(struct writer *writer)
{
	_cleanup_free_ const char **paths = sorted_keys(writer->study->programs);

	for (const char **path = paths; *path; path++) {
		buffer_printf(writer->out, "%s", path == paths ? "exec:\n  allow:\n" : "");
		if (**path != '/' || text_path_below(*path, "/tmp"))
			flag(writer, "the workload can put any program at this path");
		buffer_printf(writer->out, "    - ");
		write_quoted(writer->out, *path);
		buffer_printf(writer->out, " # " AS_COUNTED "\n",
		              COUNTED(count_of(writer->study->programs, *path), "start"));
	}
}

static void write_rest(struct writer *writer)
{
	const struct study *study = writer->study;
	_cleanup_free_ const char **names = sorted_keys(study->requests);
	_cleanup_free_ const char **notes = sorted_keys(study->left_out);

	for (const char **name = names; *name; name++) {
		if (study_brokers(study, *name))
			continue;
		comment(writer, 0,
		        "For 'requests' in a broker of %s, which this file cannot give:", *name);
		write_patterns(writer, *name, "#   ");
	}
	if (*notes)
		comment(writer, 0, "Left out:");
	for (size_t i = 0; notes[i] && i < COMMENTS_LISTED; i++)
		comment(writer, 0, "  " AS_COUNTED ", %s",
		        COUNTED(count_of(study->left_out, notes[i]), "time"), notes[i]);
	if (json_object_size(study->left_out) > COMMENTS_LISTED)
		comment(writer, 0, "  and %zu more",
		        json_object_size(study->left_out) - COMMENTS_LISTED);
}

size_t study_write(const struct study *study, struct buffer *out)
{
	struct writer writer = { .study = study, .out = out };

	write_head(&writer);
	write_egress(&writer);
	write_programs(&writer);
	write_rest(&writer);
	return writer.risks;
}
