/* SPDX-License-Identifier: Apache-2.0 */
/* The learned policy as YAML, section by section. */
#include "agent/author/study_writer.h"
#include "base/json.h"
#include "base/text.h"
#include "evidence/event_time.h"

#define COMMENTS_LISTED 100

static void write_head(struct study_writer *writer)
{
	const struct study *study = writer->study;
	const char *sandbox;
	size_t listed = 0;
	json_t *attempt;

	writer_comment(writer, 0, "Learned from " AS_COUNTED ", %s to %s.",
	               COUNTED(study->runs, "run"), event_time_format(study->first_ns, 0).text,
	               event_time_format(study->last_ns, 0).text);
	writer_comment(writer, 0,
	               "It allows whatever they did, good or bad. Read each rule before use.");
	if (!study->base)
		writer_comment(writer, 0,
		               "It denies no file. For that, add: extends: [sensitive-paths]");
	if (study->covered)
		writer_comment(writer, 0, "What it extends already allows " AS_COUNTED ".",
		               COUNTED(study->covered, "connection"));
	if (study->lost)
		writer_comment(writer, 0, "INCOMPLETE: the log lost " AS_COUNTED " of these runs.",
		               COUNTED(study->lost, "event"));
	if (study->untracked)
		writer_comment(writer, 0,
		               "INCOMPLETE: there was no room for " AS_COUNTED "; pick fewer runs.",
		               COUNTED(study->untracked, "event"));
	if (study->unfinished)
		writer_comment(writer, 0, "INCOMPLETE: " AS_COUNTED " had not ended.",
		               COUNTED(study->unfinished, "run"));
	if (json_object_size(study->killed))
		writer_comment(writer, 0, "INCOMPLETE: a kill cut " AS_COUNTED " short.",
		               COUNTED(json_object_size(study->killed), "run"));
	json_object_foreach(study->killed, sandbox, attempt) {
		if (listed++ < COMMENTS_LISTED)
			writer_comment(writer, 0, "  %s: %s", sandbox, json_string_value(attempt));
	}
	buffer_printf(writer->out, "version: 1\n");
	if (study->policy_name) {
		buffer_printf(writer->out, "name: ");
		spell_quoted(writer->out, study->policy_name);
		buffer_printf(writer->out, "\n");
	}
	for (size_t i = 0; study->extends && study->extends[i]; i++) {
		buffer_printf(writer->out, i ? ", " : "extends: [");
		spell_quoted(writer->out, study->extends[i]);
		buffer_printf(writer->out, "%s", study->extends[i + 1] ? "" : "]\n");
	}
}

static void write_egress(struct study_writer *writer)
{
	const struct study *study = writer->study;
	_cleanup_free_ const char **names = json_sorted_keys(study->lookups);
	bool needs_action = !study->base || study->base->settings.egress_action == ACTION_AUDIT;
	size_t start = writer->out->size, bare, listed = 0;

	buffer_printf(writer->out, "egress:\n");
	bare = writer->out->size;
	for (size_t i = 0; i < study->need_count; i++) {
		if (study->needs[i].merged)
			continue;
		buffer_printf(writer->out, "%s", listed++ ? "" : "  allow:\n");
		i = writer_rule(writer, &study->needs[i], study->needs + study->need_count) -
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
		if (!json_object_get(study->answered, *name))
			writer_comment(writer, 4,
			               "It gave no public address. If it has a private one, allow "
			               "it with 'cidr'.");
		if (name_looks_like_data(*name))
			writer_flag(
				writer,
				"the name looks like data, and an audit sends lookups upstream");
		buffer_printf(writer->out, "    - ");
		spell_name(writer->out, *name);
		buffer_printf(writer->out, " # " AS_COUNTED "\n",
		              COUNTED(table_count(study->lookups, *name), "lookup"));
	}
	if (needs_action)
		buffer_printf(writer->out, "  on_violation: kill\n");
	if (writer->out->size == bare)
		buffer_truncate(writer->out, start);
}

static bool is_system_program(const char *path)
{
	static const char *const folders[] = { "/usr", "/opt",   "/bin",       "/sbin",
		                               "/lib", "/lib64", "/.corpoclaw" };

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		if (text_path_below(path, folders[i]))
			return true;
	return false;
}

static void write_programs(struct study_writer *writer)
{
	_cleanup_free_ const char **paths = json_sorted_keys(writer->study->programs);

	for (const char **path = paths; *path; path++) {
		if (path == paths)
			buffer_printf(writer->out,
			              "exec:\n  allow: # add the interpreter of each script\n");
		if (!is_system_program(*path))
			writer_flag(writer, "the workload may put any program at this path");
		buffer_printf(writer->out, "    - ");
		spell_quoted(writer->out, *path);
		buffer_printf(writer->out, " # " AS_COUNTED "\n",
		              COUNTED(table_count(writer->study->programs, *path), "start"));
	}
}

static void write_rest(struct study_writer *writer)
{
	const struct study *study = writer->study;
	_cleanup_free_ const char **names = json_sorted_keys(study->requests);
	_cleanup_free_ const char **notes = json_sorted_keys(study->left_out);

	for (const char **name = names; *name; name++) {
		if (study_brokers(study, *name))
			continue;
		writer_comment(
			writer, 0,
			"For 'requests' in a broker of %s, which this file cannot give:", *name);
		writer_patterns(writer, *name, "#   ");
	}
	if (*notes)
		writer_comment(writer, 0, "Left out:");
	for (size_t i = 0; notes[i] && i < COMMENTS_LISTED; i++)
		writer_comment(writer, 0, "  " AS_COUNTED ", %s",
		               COUNTED(table_count(study->left_out, notes[i]), "time"), notes[i]);
	if (json_object_size(study->left_out) > COMMENTS_LISTED)
		writer_comment(writer, 0, "  and %zu more",
		               json_object_size(study->left_out) - COMMENTS_LISTED);
}

size_t study_write(const struct study *study, struct buffer *out)
{
	struct study_writer writer = { .study = study, .out = out };

	write_head(&writer);
	write_egress(&writer);
	write_programs(&writer);
	write_rest(&writer);
	return writer.risks;
}
