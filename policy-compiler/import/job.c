/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/import/job.h"

#include <stdarg.h>

#include "policy-compiler/spell.h"
#include "policy-compiler/values.h"

bool job_charge(struct job *job, size_t steps)
{
	job->steps += steps;
	if (job->steps > IMPORT_STEPS_MAX)
		draft_fail(&job->draft, &(struct policy_place){ job->file, 1, 1 },
		           "these rules take over %u steps to combine; import fewer at a time",
		           IMPORT_STEPS_MAX);
	return !job->draft.failed;
}

const char *job_plain(struct job *job, const char *text)
{
	_cleanup_buffer_ struct buffer plain = {};

	spell_plain(&plain, text);
	return arena_string(&job->result->arena, plain.data);
}

void job_note(struct job *job, enum import_note_kind kind, struct policy_place place,
              const char *format, ...)
{
	struct import_result *result = job->result;
	char message[1024];
	va_list arguments;

	if (!job_charge(job, 8))
		return;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	*ARRAY_PUSH(result->notes, result->note_count) =
		(struct import_note){ kind, place, job_plain(job, message) };
}

void ports_gather(struct job *job, struct span_heap heaps[PROTOCOLS], struct ports ports)
{
	for (int i = 0; i < PROTOCOLS; i++)
		heap_add(job, &heaps[i], ports.of[i]);
}

struct ports ports_finish(struct job *job, struct span_heap heaps[PROTOCOLS])
{
	return (struct ports){ { heap_finish(job, &heaps[TCP]), heap_finish(job, &heaps[UDP]) } };
}

void job_grant(struct job *job, const struct grant *grant)
{
	if ((grant->ports.of[TCP].count || grant->ports.of[UDP].count) && job_charge(job, 4))
		*ARRAY_PUSH(job->grants, job->grant_count) = *grant;
}

void job_grant_anywhere(struct job *job, struct policy_place place, struct ports ports)
{
	bool some = false;

	for (int i = 0; i < PROTOCOLS; i++)
		some |= ports.of[i].count && !spans_equal(ports.of[i], every_port);
	if (some)
		job_note(job, IMPORT_CHECK, place,
		         "at a Service these are now its own ports, not those of the pods behind "
		         "it; that differs where 'port' and 'targetPort' do");
	job_grant(job,
	          &(struct grant){ .place = place, .addresses = every_address, .ports = ports });
}

void job_block(struct job *job, struct spans addresses, struct ports ports)
{
	for (size_t i = 0; i < addresses.count; i++) {
		struct span rest = addresses.items[i];

		while (job_charge(job, 2)) {
			struct span prefix = span_first_prefix(rest.first, rest.last);

			*ARRAY_PUSH(job->blocks, job->block_count) =
				(struct block){ prefix, ports };
			if (prefix.last == rest.last)
				break;
			rest.first = prefix.last + 1;
		}
	}
}

struct spans job_outside(struct job *job, const struct node *node, struct spans addresses)
{
	if (spans_overlap(addresses, job->cluster))
		job_note(job, IMPORT_LEFT_OUT, node->place,
		         "the part of this range that --cluster-cidr covers");
	if (job->cluster.count || !spans_overlap(addresses, private_addresses))
		return spans_without(job, addresses, job->cluster);
	job_note(job, IMPORT_CHECK, node->place,
	         "under Cilium a range matches no pod or node, and here it does; if the cluster "
	         "has addresses in this one, give them as --cluster-cidr");
	return addresses;
}

struct node_list job_list(struct job *job, const struct node *node, const char *what)
{
	if (!given(node) || !job_charge(job, 0))
		return (struct node_list){};
	if (node->kind != NODE_LIST) {
		job_fail(job, node, "'%s' must be a list; start each entry with '- '", what);
		return (struct node_list){};
	}
	for (size_t i = 0; i < node->count; i++)
		if (node->items[i]->null)
			job_fail(job, node->items[i], "an empty entry in '%s'; remove it", what);
	return node_list(&job->draft, node);
}

const char *job_text(struct job *job, const struct node *node, const char *what)
{
	const char *text;

	if (!given(node) || (node->kind == NODE_SCALAR && !*node->text))
		return "";
	text = node_text(&job->draft, node, what);
	if (strstr(text, "{{"))
		job_fail(job, node,
		         "'%.80s' is left from a template; import what 'helm template' "
		         "prints",
		         text);
	else if (strstr(text, "${"))
		job_fail(job, node, "'%.80s' is a variable; fill it in first, as envsubst does",
		         text);
	return text;
}

unsigned long job_number(struct job *job, const struct node *node, const char *what,
                         unsigned long most)
{
	const char *text = job_text(job, node, what);
	unsigned long number = strtoul(text, NULL, 10);

	/* To the sources a leading zero means octal. */
	if (!text[strspn(text, DIGITS)] && number <= most && !(text[0] == '0' && text[1]))
		return number;
	job_fail(job, node, "'%.80s' in %s is not a number from 0 to %lu without leading zeros",
	         text, what, most);
	return 0;
}

struct spans job_cidr(struct job *job, const struct node *node, const char *what)
{
	struct spans range;
	struct error cause;

	if (spans_parse_cidr(job, job_text(job, node, what), &range, &cause) < 0)
		job_fail(job, node, "%s", cause.message);
	return range;
}

bool job_skip_mapped(struct job *job, const struct node *cidr)
{
	if (!strchr(job_text(job, cidr, "a range"), ':') ||
	    !spans_overlap(job_cidr(job, cidr, "a range"), every_ipv4))
		return false;
	job_note(job, IMPORT_LEFT_OUT, cidr->place,
	         "network plugins differ on whether this IPv6 form matches IPv4; write the IPv4 "
	         "range");
	return true;
}

struct spans job_cidrs(struct job *job, const struct node *list, const char *what)
{
	struct span_heap heap = {};

	FOR_EACH(item, job_list(job, list, what))
		heap_add(job, &heap, job_cidr(job, item, what));
	return heap_finish(job, &heap);
}

static int compare_key(const void *key, const void *pair)
{
	return strcmp(key, ((const struct pair *)pair)->key->text);
}

const struct node *node_member(const struct node *node, const char *key)
{
	const struct pair *pair = NULL;

	if (node && node->kind == NODE_MAPPING && node->count)
		pair = bsearch(key, node->pairs, node->count, sizeof(*pair), compare_key);
	return pair && given(pair->value) ? pair->value : NULL;
}

void node_dump(const struct node *node, struct buffer *out)
{
	if (node->kind == NODE_SCALAR) {
		bool simple = *node->text && !node->text[strcspn(node->text, "\"[]{},: ")];

		if (simple)
			return buffer_printf(out, "%s", node->text);
		return buffer_printf(out, "\"%zu:%s\"", strlen(node->text), node->text);
	}
	buffer_printf(out, node->kind == NODE_LIST ? "[" : "{");
	for (size_t i = 0; i < node->count; i++) {
		buffer_printf(out, "%s", i ? ", " : "");
		if (node->kind == NODE_MAPPING) {
			node_dump(node->pairs[i].key, out);
			buffer_printf(out, ": ");
		}
		node_dump(node->kind == NODE_LIST ? node->items[i] : node->pairs[i].value, out);
	}
	buffer_printf(out, node->kind == NODE_LIST ? "]" : "}");
}
