/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The result is one policy, so it is for one set of pods: those of the target. A source grants to
 * them only if it selects them all, and blocks unless it cannot select any.
 */
#include "base/text.h"
#include "policy-compiler/import/job.h"

#define NAMESPACE_KEY "io.kubernetes.pod.namespace"

static int compare_keys(const void *a, const void *b)
{
	return strcmp(((const struct requirement *)a)->key, ((const struct requirement *)b)->key);
}

static int compare_requirements(const void *first, const void *second)
{
	const struct requirement *a = first, *b = second;
	int order = compare_keys(a, b) ?: COMPARE(!a->value, !b->value);

	return order ?: strcmp(a->value ?: "", b->value ?: "");
}

static void require(struct subject *subject, const char *key, const char *value)
{
	*ARRAY_PUSH(subject->items, subject->count) = (struct requirement){ key, value };
}

static void read_labels(struct job *job, const struct node *labels, struct source *source)
{
	if (labels->kind != NODE_MAPPING)
		return job_fail(job, labels, "'matchLabels' must hold 'key: value' pairs");
	for (size_t i = 0; i < labels->count; i++) {
		const char *key = job_text(job, labels->pairs[i].key, "a label");
		const char *value = job_text(job, labels->pairs[i].value, "a label");

		if (text_starts_with(key, "k8s:") || text_starts_with(key, "any:"))
			key += strlen("k8s:");
		/* Cilium may replace it with the policy's own, so it rules out no pod. */
		if (source->namespace && !strcmp(key, NAMESPACE_KEY) &&
		    strcmp(value, source->namespace) != 0) {
			_cleanup_free_ char *whole = xasprintf("%s=%s", key, value);

			key = arena_string(&job->draft.scratch, whole);
			value = NULL;
		}
		require(&source->subject, key, value);
	}
}

static void read_subject(struct job *job, struct source *source)
{
	const char *key = source->dialect == DIALECT_CILIUM ? "endpointSelector" : "podSelector";
	const struct node *labels = NULL, *expressions = NULL;
	struct subject *subject = &source->subject;

	NODE_FIELDS(&job->draft, node_member(source->spec, key), "a selector",
	            { "matchLabels", &labels }, { "matchExpressions", &expressions });
	if (source->namespace)
		require(subject, NAMESPACE_KEY, *source->namespace ? source->namespace : NULL);
	if (given(labels))
		read_labels(job, labels, source);
	FOR_EACH(expression, job_list(job, expressions, "matchExpressions")) {
		_cleanup_buffer_ struct buffer text = {};

		node_dump(expression, &text);
		require(subject, arena_string(&job->draft.scratch, text.data), NULL);
	}
	if (subject->items)
		qsort(subject->items, subject->count, sizeof(*subject->items),
		      compare_requirements);
}

static const struct requirement *find(const struct subject *subject, const struct requirement *key,
                                      int (*compare)(const void *, const void *))
{
	return subject->items ? bsearch(key, subject->items, subject->count, sizeof(*key), compare)
	                      : NULL;
}

static bool covers(const struct subject *wider, const struct subject *narrower)
{
	for (size_t i = 0; i < wider->count; i++)
		if (!find(narrower, &wider->items[i], compare_requirements))
			return false;
	return true;
}

static bool excludes(const struct subject *a, const struct subject *b)
{
	for (size_t i = 0; i < a->count; i++) {
		const struct requirement *other = find(b, &a->items[i], compare_keys);

		if (other && other->value && a->items[i].value &&
		    strcmp(other->value, a->items[i].value) != 0)
			return true;
	}
	return false;
}

/* As --select takes it. */
static const char *title(struct job *job, const struct source *source)
{
	_cleanup_buffer_ struct buffer text = {};

	if (source->namespace && *source->namespace)
		buffer_printf(&text, "%.80s/", source->namespace);
	buffer_printf(&text, "%.253s", source->name);
	if (source->number)
		buffer_printf(&text, "#%u", source->number);
	return arena_string(&job->draft.scratch, text.data);
}

static bool is_selected(struct job *job, const struct source *source)
{
	const char *select = job->options->select, *full = title(job, source);
	const char *slash = strchr(full, '/');

	return !strcmp(select, full) || (slash && !strcmp(select, slash + 1)) ||
	       !strcmp(select, source->name);
}

static bool has_grants(const struct source *source)
{
	if (source->dialect == DIALECT_TETRAGON || node_member(source->spec, "nodeSelector"))
		return false;
	return filled(node_member(source->spec, "egress"));
}

static bool is_candidate(struct job *job, const struct source *source)
{
	return job->options->select ? is_selected(job, source) : has_grants(source);
}

static void find_target(struct job *job)
{
	const struct source *end = job->sources + job->source_count;

	for (const struct source *source = job->sources; source < end; source++)
		if (is_candidate(job, source) &&
		    (!job->target || source->subject.count > job->target->subject.count))
			job->target = source;
	if (!job->target && job->options->select)
		job_fail(job, job->sources->spec,
		         "--select: no policy is called '%.80s'; this one "
		         "is '%s'",
		         job->options->select, title(job, job->sources));
	for (const struct source *source = job->sources; job->target && source < end; source++)
		if (is_candidate(job, source) && !covers(&source->subject, &job->target->subject))
			return job_fail(
				job, source->spec,
				"'%s' selects other pods than '%s' on line %u, and one policy "
				"for both would give each the other's rights; import them one "
				"at a time, as with --select '%s'",
				title(job, source), title(job, job->target),
				job->target->spec->place.line, title(job, source));
}

static const char *describe(struct job *job, const struct subject *subject)
{
	_cleanup_buffer_ struct buffer text = {};

	for (size_t i = 0; i < subject->count; i++) {
		const struct requirement *item = &subject->items[i];
		bool namespace = !strcmp(item->key, NAMESPACE_KEY);

		if (item->value || !namespace)
			buffer_printf(&text, "%s%.200s%s%.80s", text.size ? ", " : "",
			              namespace ? "namespace" : item->key, item->value ? "=" : "",
			              item->value ?: "");
	}
	return job_plain(job, text.data ?: "all");
}

void import_choose_pods(struct job *job)
{
	for (size_t i = 0; i < job->source_count; i++)
		read_subject(job, &job->sources[i]);
	find_target(job);
	if (job->target)
		job->result->pods = describe(job, &job->target->subject);
	for (size_t i = 0; i < job->source_count; i++) {
		struct source *source = &job->sources[i];
		const struct subject *pods = job->target ? &job->target->subject : &source->subject;

		source->may_grant = covers(&source->subject, pods);
		source->may_block = source->may_grant || !excludes(&source->subject, pods);
		if (!source->may_block)
			job_note(job, IMPORT_LEFT_OUT, source->spec->place,
			         "'%s' selects other pods; import it with --select",
			         title(job, source));
		else if (!source->may_grant)
			job_note(job, IMPORT_STRICTER, source->spec->place,
			         "'%s' may select only some of these pods, so what it blocks is "
			         "taken and what it allows is not",
			         title(job, source));
	}
}
