/* SPDX-License-Identifier: Apache-2.0 */
/* The result as YAML. All of it is printable ASCII, so no text can leave its comment or value. */
#include "base/sort.h"
#include "policy-compiler/import/job.h"
#include "policy-compiler/range.h"
#include "policy-compiler/spell.h"
#include "policy-compiler/values.h"

#define NAME_LENGTH_MAX 128
#define COMMENTED_NOTES_MAX 200

static void write_ports(struct buffer *out, struct spans ports)
{
	for (size_t i = 0; i < ports.count; i++) {
		unsigned int first = ports.items[i].first, last = ports.items[i].last;

		buffer_printf(out, "%s%u", i ? ", " : ", ports: [", first);
		if (last != first)
			buffer_printf(out, "-%u", last);
	}
	buffer_printf(out, "]");
}

static void write_rule(struct job *job, struct buffer *out, const struct grant *grant,
                       const struct egress_rule *range)
{
	const char *quote = range && !address_is_ipv4(&range->network) ? "\"" : "";

	for (int i = 0; i < PROTOCOLS; i++) {
		struct spans ports = grant->ports.of[i];

		if (!ports.count || !job_charge(job, 2 + ports.count))
			continue;
		buffer_printf(out, "    - {");
		if (grant->name) {
			buffer_printf(out, "name: ");
			spell_name(out, grant->name);
		}
		if (range) {
			buffer_printf(out, "%scidr: %s", grant->name ? ", " : "", quote);
			range_format(&range->network, range->prefix_bits, out);
			buffer_printf(out, "%s", quote);
		}
		if (grant->name || !spans_equal(ports, every_port))
			write_ports(out, ports);
		buffer_printf(out, "%s%s}  # line %u\n", i == UDP ? ", protocol: udp" : "",
		              grant->name && !grant->tls ? ", tls: false" : "", grant->place.line);
	}
}

static void write_ranges(struct job *job, struct buffer *out, const struct grant *grant,
                         struct span rest)
{
	bool single = rest.first == rest.last && !grant->name, written = false;

	if (rest.first == IPV6_FIRST)
		rest.first = 0;
	while (job_charge(job, 1)) {
		struct span prefix = span_first_prefix(rest.first, rest.last);
		struct egress_rule range = span_as_rule(prefix);
		enum address_class class = range_class(&range);

		if (class <= ADDRESS_PRIVATE || (class == ADDRESS_GUARDED && single)) {
			write_rule(job, out, grant, &range);
			written = true;
		}
		if (prefix.last == rest.last)
			break;
		rest.first = prefix.last + 1;
	}
	if (!written && !grant->broad)
		job_note(job, IMPORT_LEFT_OUT, grant->place,
		         "loopback, multicast, reserved or link-local addresses: a sandbox's own "
		         "loopback needs no rule, and a link-local address needs one for it alone");
}

static void write_egress(struct job *job, struct buffer *out)
{
	_cleanup_buffer_ struct buffer rules = {};
	const struct grant *wide_range = NULL;
	bool unchecked = false;

	for (size_t i = 0; i < job->grant_count; i++) {
		const struct grant *grant = &job->grants[i];

		unchecked |= grant->name && !grant->tls;
		if (!wide_range && !grant->name && grant->broad)
			wide_range = grant;
		if (grant->by_lookup)
			write_rule(job, &rules, grant, NULL);
		for (size_t j = 0; !grant->by_lookup && j < grant->addresses.count; j++)
			write_ranges(job, &rules, grant, grant->addresses.items[j]);
	}
	if (wide_range)
		job_note(job, IMPORT_LEFT_OUT, wide_range->place,
		         "reaching ranges by name: only listed names resolve, so add a 'name' rule "
		         "for each host that is looked up");
	buffer_printf(out, "egress:\n  on_violation: %s\n", job->flows_kill ? "kill" : "deny");
	if (unchecked)
		buffer_printf(out,
		              "  # 'tls: false' passes any payload, as the source does. Remove "
		              "it to check the server name too.\n");
	buffer_printf(out, "  allow:%s\n%s", rules.size ? "" : " []", rules.data ?: "");
}

static int compare_paths(const void *first, const void *second)
{
	const struct path_entry *a = first, *b = second;
	int order = COMPARE(a->list, b->list) ?: strcmp(a->path, b->path);

	order = order ?: COMPARE(b->kills, a->kills);
	return order ?: COMPARE(a->place.line, b->place.line);
}

static void write_paths(struct job *job, struct buffer *out)
{
	static const char *const keys[] = { "deny", "read_only", "deny", "allow" };
	bool exec_kills = false;

	if (!job->paths)
		return;
	job_note(job, IMPORT_CHECK, job->paths->place,
	         "only BPF LSM covers files that are made after the start; add 'require: "
	         "[bpf-lsm]' to refuse a host without it");
	qsort(job->paths, job->path_count, sizeof(*job->paths), compare_paths);
	for (size_t i = 0; i < job->path_count; i++)
		exec_kills |= job->paths[i].list >= EXEC_DENY && job->paths[i].kills;
	for (size_t i = 0; i < job->path_count; i++) {
		const struct path_entry *entry = &job->paths[i], *last = i ? entry - 1 : NULL;

		if (!last && entry->list < EXEC_DENY)
			buffer_printf(out, "files:\n");
		if (entry->list >= EXEC_DENY && (!last || last->list < EXEC_DENY))
			buffer_printf(out, "exec:\n  on_violation: %s\n",
			              exec_kills ? "kill" : "deny");
		if (!last || last->list != entry->list)
			buffer_printf(out, "  %s:\n", keys[entry->list]);
		else if (!strcmp(last->path, entry->path))
			continue;
		buffer_printf(out, "    - %s", entry->list == FILES_DENY ? "{path: " : "");
		spell_quoted(out, entry->path);
		if (entry->list == FILES_DENY)
			buffer_printf(out, ", on_violation: %s}", entry->kills ? "kill" : "deny");
		buffer_printf(out, "  # line %u\n", entry->place.line);
	}
}

static int compare_notes(const void *first, const void *second)
{
	const struct import_note *a = first, *b = second;
	int order = COMPARE(a->kind == IMPORT_WEAKER, b->kind == IMPORT_WEAKER);

	order = order ?: COMPARE(a->place.line, b->place.line);
	order = order ?: COMPARE(a->place.column, b->place.column);
	return order ?: strcmp(a->message, b->message);
}

static void sort_notes(struct import_result *result)
{
	result->note_count = sort_unique(result->notes, result->note_count, sizeof(*result->notes),
	                                 compare_notes);
	for (size_t i = 0; i < result->note_count; i++)
		result->weaker_count += result->notes[i].kind == IMPORT_WEAKER;
}

static void write_notes(struct import_result *result, size_t first, size_t end)
{
	for (size_t i = first; i < MIN(end, first + COMMENTED_NOTES_MAX); i++) {
		const struct import_note *note = &result->notes[i];

		buffer_printf(&result->policy, "# line %u, %s: %s\n", note->place.line,
		              import_note_kind_name(note->kind), note->message);
	}
	if (end - first > COMMENTED_NOTES_MAX)
		buffer_printf(&result->policy, "# and %zu more\n",
		              end - first - COMMENTED_NOTES_MAX);
}

void import_write(struct job *job)
{
	const char *name = (job->target ?: job->sources)->name;
	struct import_result *result = job->result;
	_cleanup_buffer_ struct buffer body = {};
	struct buffer *out = &result->policy;
	size_t others;

	buffer_printf(&body, "version: 1\n");
	if (*name && strlen(name) <= NAME_LENGTH_MAX && !name[strspn(name, LOWER_CASE DIGITS ".-")])
		buffer_printf(&body, "name: \"%s\"\n", name);
	write_egress(job, &body);
	write_paths(job, &body);
	if (job->blocks_modules)
		buffer_printf(&body, "kernel:\n  modules: deny\n  on_violation: %s\n",
		              job->modules_kill ? "kill" : "deny");
	sort_notes(result);
	others = result->note_count - result->weaker_count;

	buffer_printf(out, "# Imported from %s\n", job_plain(job, job->file));
	if (result->pods)
		buffer_printf(out, "# For these pods: %s\n", result->pods);
	if (result->weaker_count)
		buffer_printf(out, "#\n# WEAKER THAN THE ORIGINAL, which also blocks:\n");
	write_notes(result, others, result->note_count);
	buffer_printf(out, "%s%s", body.data, others ? "\n" : "");
	write_notes(result, 0, others);
}
