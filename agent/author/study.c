/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/author/study.h"

#include "agent/sandbox/shadow.h"
#include "base/alloc.h"
#include "base/message.h"
#include "base/text.h"
#include "evidence/decision.h"
#include "policy-compiler/requests.h"
#include "policy-compiler/values.h"

#define ARGUMENTS_KEPT 2048
#define ID_LENGTH_MIN 16

void study_count(struct study *study, json_t *table, const char *key)
{
	json_t *count = json_object_get(table, key);

	if (count)
		json_integer_set(count, json_integer_value(count) + 1);
	else if (json_object_size(table) < STUDY_ENTRIES_MAX)
		json_object_set_new_nocheck(table, key, json_integer(1));
	else
		study->untracked++;
}

void study_leave_out(struct study *study, const char *format, ...)
{
	va_list arguments;
	char text[512];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	study_count(study, study->left_out, text);
}

static void see_lookup(struct study *study, struct studied_run *run, const Corpoclaw__Dns *lookup)
{
	char name[NAME_SIZE];

	trail_see_lookup(&run->trail, lookup);
	if (policy_parse_name(lookup->name, name, NULL) < 0)
		study_leave_out(study, "a lookup of what is no host name: %s", lookup->name);
	else if (!study->base || policy_name_status(study->base, name) == NAME_UNLISTED)
		study_count(study, study->lookups, name);
	if (lookup->n_addresses && json_object_get(study->lookups, lookup->name))
		study_count(study, study->answered, lookup->name);
}

static bool is_plain_ascii(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

static void learn_program(struct study *study, const struct studied_run *run,
                          const Corpoclaw__Event *event, const char *path)
{
	const struct shadow_trial trial = { .home = "", .workspace = run->workspace };
	const char *inside = *run->workspace ? text_path_below(path, run->workspace) : NULL;
	_cleanup_buffer_ struct buffer rule = {}, spelled = {};
	_cleanup_free_ char *entry =
		inside ? xasprintf("./%s", inside + (*inside == '/')) : xstrdup(path);
	_cleanup_free_ char *normal = policy_normalise_path(path);

	if (*path != '/')
		return study_leave_out(study, "a program run by a relative path: %s", path);
	/* A folder would grant all that is in it. */
	if (!is_plain_ascii(path) || path[strlen(path) - 1] == ' ' || !strcmp(normal, "/") ||
	    !strcmp(normal, run->workspace) || strstr(path, "/../") ||
	    policy_parse_path(entry, &spelled, NULL) < 0)
		return study_leave_out(study, "a program that a rule cannot name: %s", path);
	if (!study->base || !study->base->allowed_programs.count ||
	    shadow_verdict(&trial, study->base, event, &rule) != ACTION_ALLOW)
		study_count(study, study->programs, inside ? entry : spelled.data);
}

static void see_program(struct study *study, struct studied_run *run, const Corpoclaw__Event *event)
{
	struct recent_program *recent = &run->recent[run->program_count++ % STUDY_RECENT_PROGRAMS];
	_cleanup_free_ char *path = message_text(event->exec->path);
	const char *slash = strrchr(path, '/');
	struct buffer arguments = {};

	for (size_t i = 1; i < event->exec->n_argv && arguments.size < ARGUMENTS_KEPT; i++)
		buffer_printf(&arguments, " %.*s",
		              (int)MIN(event->exec->argv[i].len, ARGUMENTS_KEPT),
		              (char *)event->exec->argv[i].data ?: "");
	free(recent->name);
	free(recent->arguments);
	*recent = (struct recent_program){ xstrdup(slash ? slash + 1 : path),
		                           buffer_take(&arguments) };
	if (study->with_programs)
		learn_program(study, run, event, path);
}

static bool is_id(const char *segment, size_t length)
{
	return length && (strspn(segment, DIGITS) == length ||
	                  (length >= ID_LENGTH_MIN && strspn(segment, DIGITS "abcdef-") == length));
}

/* The next run will have other numbers, hashes and UUIDs. */
static void generalise(const char *path, struct buffer *out)
{
	for (size_t length; *path == '/'; path += length) {
		length = strcspn(++path, "/");
		if (is_id(path, length))
			buffer_printf(out, "/*");
		else
			buffer_printf(out, "/%.*s", (int)length, path);
	}
}

static void see_request(struct study *study, const Corpoclaw__Event *event)
{
	const Corpoclaw__BrokeredRequest *request = event->request;
	_cleanup_free_ char *method = message_text(request->method),
			    *path = message_text(request->path);
	_cleanup_buffer_ struct buffer text = {}, pattern = {};
	json_t *patterns = json_object_get(study->requests, request->name);
	const Corpoclaw__Decision *decision = event_decision(event);
	bool unlisted = !strcmp(decision->reason, "request_not_allowed");

	if (decision->verdict != CORPOCLAW__VERDICT__VERDICT_ALLOW &&
	    !(unlisted && study->with_refused)) {
		if (strcmp(decision->reason, "no_token") != 0) /* git begins with one */
			study_leave_out(study, "a refused request (%s) to %s: %s %s",
			                decision->reason, request->name, method, path);
		return;
	}
	if (!study->with_requests || !strcmp(method, "MCP"))
		return;
	buffer_printf(&text, "%s ", method);
	generalise(path, &text);
	/* A star of the workload's own must not become a wildcard. */
	if (strchr(method, '*') || strchr(path, '*') || !is_plain_ascii(text.data) ||
	    policy_parse_request(text.data, &pattern, NULL) < 0 ||
	    !request_matches(pattern.data, method, path))
		return study_leave_out(study, "a request to %s that no pattern can name: %s %s",
		                       request->name, method, path);
	if (!patterns && json_object_size(study->requests) < STUDY_ENTRIES_MAX)
		json_object_set_new_nocheck(study->requests, request->name,
		                            patterns = json_object());
	if (patterns && json_object_size(patterns) <= REQUESTS_MAX)
		study_count(study, patterns, pattern.data);
	else
		study->untracked++;
}

static void see_refused_file(struct study *study, const Corpoclaw__FileAccess *file)
{
	_cleanup_free_ char *path = message_text(file->path);

	study_leave_out(study, "a refused file (%s), by %s: %s", file->operation,
	                file->decision->rule, path);
}

static void see_event(void *context, void *run, const Corpoclaw__Event *event)
{
	bool refused = event_decision(event)->verdict >= CORPOCLAW__VERDICT__VERDICT_DENY;
	struct study *study = context;

	study->last_ns = MAX(study->last_ns, event->time_ns);
	switch (event->type_case) {
	case CORPOCLAW__EVENT__TYPE_DNS:
		return see_lookup(study, run, event->dns);
	case CORPOCLAW__EVENT__TYPE_CONNECTION:
		return study_see_flow(study, run, event);
	case CORPOCLAW__EVENT__TYPE_EXEC:
		return see_program(study, run, event);
	case CORPOCLAW__EVENT__TYPE_REQUEST:
		return see_request(study, event);
	case CORPOCLAW__EVENT__TYPE_FILE:
		if (refused)
			see_refused_file(study, event->file);
		break;
	case CORPOCLAW__EVENT__TYPE_KILL:
		if (json_object_size(study->killed) < STUDY_ENTRIES_MAX)
			json_object_set_new_nocheck(study->killed, event->sandbox,
			                            json_string_nocheck(event->kill->attempt));
		break;
	case CORPOCLAW__EVENT__TYPE_LOSS:
		study->lost += event->loss->count;
		break;
	default:
		break;
	}
}

static void *open_run(void *context, const Corpoclaw__Event *start)
{
	struct study *study = context;
	struct studied_run *run;

	if (study->policy_name && strcmp(start->start->policy_name, study->policy_name) != 0)
		return NULL;
	if (!study->runs++)
		study->first_ns = start->time_ns;
	run = xcalloc(1, sizeof(*run));
	run->workspace = message_text(start->start->workspace);
	run->open = json_object();
	run->callers = json_object();
	return run;
}

static void close_run(void *context, void *state, bool stopped)
{
	_cleanup_free_ struct studied_run *run = state;
	struct study *study = context;

	study->unfinished += !stopped;
	for (size_t i = 0; i < STUDY_RECENT_PROGRAMS; i++) {
		free(run->recent[i].name);
		free(run->recent[i].arguments);
	}
	trail_free(&run->trail);
	free(run->workspace);
	json_decref(run->open);
	json_decref(run->callers);
}

#define TABLES(study)                                                                    \
	{ &(study)->index,   &(study)->lookups,  &(study)->programs, &(study)->left_out, \
	  &(study)->reached, &(study)->answered, &(study)->requests, &(study)->killed }

struct run_reader study_reader(struct study *study)
{
	json_t **tables[] = TABLES(study);

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		*tables[i] = json_object();
	return (struct run_reader){ open_run, see_event, close_run, study };
}

void study_free(struct study *study)
{
	json_t **tables[] = TABLES(study);

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		json_decref(*tables[i]);
	for (size_t i = 0; i < study->need_count; i++)
		json_decref(study->needs[i].programs);
	free(study->needs);
}
