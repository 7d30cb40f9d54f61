/* SPDX-License-Identifier: Apache-2.0 */
/* Cilium opens a name's addresses only once a DNS rule has let the pod look the name up. */

#include "base/sort.h"
#include "base/strings.h"
#include "base/text.h"
#include "policy-compiler/evaluate.h"
#include "policy-compiler/import/job.h"
#include "policy-compiler/values.h"

const char *lookups_read(struct job *job, const struct node *entry)
{
	const struct node *name = NULL, *pattern = NULL;
	size_t length;
	char *text;

	NODE_FIELDS(&job->draft, entry, "a name", { "matchName", &name },
	            { "matchPattern", &pattern });
	if (given(name) == given(pattern))
		job_fail(job, entry, "write one of 'matchName' and 'matchPattern'");
	text = arena_string(&job->draft.scratch,
	                    job_text(job, given(name) ? name : pattern, "a name"));
	length = strlen(text);
	if (given(name) && strchr(text, '*'))
		job_fail(job, name, "Cilium takes '*' only in 'matchPattern'");
	if (length >= NAME_SIZE)
		job_fail(job, entry, "this name is too long");
	if (length > 1 && text[length - 1] == '.')
		text[length - 1] = '\0';
	return text_lower(text);
}

void lookups_allow(struct job *job, const struct node *entry)
{
	struct lookups *lookups = &job->lookups;
	const char *text = lookups_read(job, entry);

	if (strchr(text, '*'))
		*ARRAY_PUSH(lookups->patterns, lookups->pattern_count) = text;
	else
		*ARRAY_PUSH(lookups->names, lookups->name_count) = text;
}

/* A star stands for any part of one label. */
static bool labels_match(const char *pattern, const char *name)
{
	const char *after_star = NULL, *resume = NULL;

	while (*name) {
		if (*pattern == '*') {
			after_star = ++pattern;
			resume = name;
		} else if (*pattern == *name) {
			pattern++;
			name++;
		} else if (after_star && *resume != '.') {
			pattern = after_star;
			name = ++resume;
		} else {
			return false;
		}
	}
	return !pattern[strspn(pattern, "*")];
}

static bool matches(struct job *job, const char *pattern, const char *name)
{
	if (!job_charge(job, 1 + strlen(pattern) * strlen(name) / 4096))
		return false;
	if (!strcmp(pattern, "*"))
		return true;
	if (!text_starts_with(pattern, "**."))
		return labels_match(pattern, name);
	while ((name = strchr(name, '.')))
		if (labels_match(pattern + strlen("**."), ++name))
			return true;
	return false;
}

static bool may_look_up(struct job *job, const char *name)
{
	const struct lookups *lookups = &job->lookups;

	if (lookups->names && bsearch((const void *)&name, (const void *)lookups->names,
	                              lookups->name_count, sizeof(name), strings_compare))
		return true;
	for (size_t i = 0; i < lookups->pattern_count && !job->draft.failed; i++)
		if (matches(job, lookups->patterns[i], name))
			return true;
	return !lookups->name_count && !lookups->pattern_count;
}

static void grant_name(struct job *job, struct grant grant, const char *name)
{
	char parsed[NAME_SIZE];
	struct error cause;

	if (policy_parse_name(name, parsed, &cause) < 0)
		return job_note(job, IMPORT_LEFT_OUT, grant.place, "%s", cause.message);
	if (policy_name_is_service(parsed))
		return job_note(job, IMPORT_LEFT_OUT, grant.place,
		                "%s: toFQDNs does not open a Service in the cluster, and a rule of "
		                "ours would; write 'toServices' if that is meant",
		                name);
	if (!may_look_up(job, name))
		return job_note(job, IMPORT_LEFT_OUT, grant.place,
		                "%s: no DNS rule lets it be looked up, so Cilium never opens it",
		                name);
	grant.name = arena_string(&job->draft.scratch, parsed);
	grant.by_lookup = true;
	job_grant(job, &grant);
}

static void settle(struct job *job, const struct wanted_name *wanted)
{
	const struct lookups *lookups = &job->lookups;
	const struct grant *grant = &wanted->grant;
	size_t before = job->grant_count;

	if (grant->tls && matches(job, wanted->pattern, grant->name))
		return grant_name(job, *grant, grant->name);
	if (grant->tls)
		return job_note(job, IMPORT_LEFT_OUT, grant->place,
		                "%s with another host's server name; a rule has one name for both",
		                wanted->pattern);
	if (!strchr(wanted->pattern, '*'))
		return grant_name(job, *grant, wanted->pattern);
	for (size_t i = 0; i < lookups->name_count && !job->draft.failed; i++)
		if (matches(job, wanted->pattern, lookups->names[i]))
			grant_name(job, *grant, lookups->names[i]);
	job_note(job, IMPORT_LEFT_OUT, grant->place,
	         "'%s'%s: wildcards are refused, because anyone who gets a name under one gets "
	         "your data; list each exact name",
	         wanted->pattern,
	         job->grant_count > before ? ", but for the names that DNS rules spell out" : "");
}

void import_settle_names(struct job *job)
{
	struct lookups *lookups = &job->lookups;

	lookups->name_count = sort_unique((void *)lookups->names, lookups->name_count,
	                                  sizeof(char *), strings_compare);
	lookups->pattern_count = sort_unique((void *)lookups->patterns, lookups->pattern_count,
	                                     sizeof(char *), strings_compare);
	if (lookups->wanted_count && !lookups->name_count && !lookups->pattern_count)
		job_note(job, IMPORT_CHECK, lookups->wanted->grant.place,
		         "under Cilium names work only with a DNS rule, and these pods have none; "
		         "they are imported as if another policy let them be looked up");
	for (size_t i = 0; i < lookups->wanted_count && !job->draft.failed; i++)
		settle(job, &lookups->wanted[i]);
}
