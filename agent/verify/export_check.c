/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>

#include "agent/verify/export.h"
#include "agent/verify/proof_json.h"
#include "base/json.h"
#include "base/text.h"
#include "evidence/heads.h"

struct checker {
	struct export_summary *summary;
	export_visitor *visit;
	void *context;
	struct tree tree;
	struct shown_record last;
	uint64_t run_from; /* where the last record's tenant has had no gap since */
};

/* Empty at the end of the file. */
static int read_line(FILE *in, struct buffer *line, struct error *err)
{
	buffer_truncate(line, 0);
	for (int byte = 0; byte != '\n' && (byte = getc_unlocked(in)) != EOF;) {
		if (line->size == PROOF_TEXT_MAX)
			return error_set(err, EINVAL, "a line is longer than %u MiB",
			                 PROOF_TEXT_MAX >> 20);
		*(char *)buffer_extend(line, 1) = (char)byte;
	}
	return ferror(in) ? error_errno(err, errno, "cannot read it") : 0;
}

static int check_record(struct checker *checker, const json_t *line, struct error *err)
{
	const Corpoclaw__Record *fields = &checker->last.record.fields;
	const struct hash previous = checker->last.record.hash;
	int r = proof_json_read_record(line, &checker->last, err);

	if (r < 0)
		return r;
	if (fields->sequence != checker->tree.size + 1)
		return error_set(err, EBADMSG, "record %" PRIu64 " stands in the place of %" PRIu64,
		                 fields->sequence, checker->tree.size + 1);
	if (!checker->run_from ||
	    !hash_is(&previous, fields->tenant_previous.data, fields->tenant_previous.len))
		checker->run_from = fields->tenant_sequence;
	tree_add_leaf(&checker->tree, &checker->last.record.hash);
	checker->summary->records++;
	checker->summary->without_personal += log_record_lacks_personal(&checker->last.record);
	if (checker->visit)
		checker->visit(&checker->last.record, checker->last.event, checker->context);
	return 0;
}

static int check_subtree(struct checker *checker, const json_t *line, struct error *err)
{
	struct hash hash;
	uint64_t leaves;

	if (!proof_json_read_hash(json_object_get(line, "subtree"), &hash) ||
	    !proof_json_read_number(json_object_get(line, "leaves"), &leaves) ||
	    !tree_add_subtree(&checker->tree, &hash, leaves))
		return error_set(err, EBADMSG, "this subtree does not fit after record %" PRIu64,
		                 checker->tree.size);
	return 0;
}

static int check_head(struct checker *checker, const json_t *line, struct error *err)
{
	struct export_summary *summary = checker->summary;
	struct tenant_head head = { .tenant = json_string_value(json_object_get(line, "tenant")) };
	struct proof path;
	uint64_t index;

	if (!head.tenant || strlen(head.tenant) > RECORD_TENANT_MAX ||
	    !proof_json_read_number(json_object_get(line, "sequence"), &head.head.sequence) ||
	    !proof_json_read_hash(json_object_get(line, "hash"), &head.head.hash) ||
	    !proof_json_read_number(json_object_get(line, "index"), &index) ||
	    !proof_json_read_path(json_object_get(line, "proof"), &path) ||
	    !heads_tree_shows(&summary->checkpoint, &head, index, &path))
		return error_set(err, EBADMSG, "the checkpoint does not have this tenant's head");
	if (checker->run_from && hash_equal(&head.head.hash, &checker->last.record.hash)) {
		summary->tenant_from = checker->run_from;
		snprintf(summary->tenant, sizeof(summary->tenant), "%s", head.tenant);
	}
	return 0;
}

static int check_line(struct checker *checker, const json_t *line, struct error *err)
{
	if (json_object_get(line, "record"))
		return check_record(checker, line, err);
	if (proof_json_check_no_event(line, err) < 0)
		return -EBADMSG;
	if (json_object_get(line, "subtree"))
		return check_subtree(checker, line, err);
	if (json_object_get(line, "tenant"))
		return check_head(checker, line, err);
	return error_set(err, EBADMSG, "this line is no record, subtree or tenant's head");
}

static int check_opening(const json_t *line, struct trust *trust, struct checkpoint *out,
                         struct error *err)
{
	if (strcmp(json_member_text(line, "type"), "export") != 0)
		return error_set(err, ENOEXEC, "this is not an export");
	return proof_json_read_opening(line, trust, out, err)
	               ?: proof_json_check_no_event(line, err);
}

static int check_lines(struct checker *checker, FILE *in, const char *path, struct trust *trust,
                       struct error *err)
{
	_cleanup_buffer_ struct buffer text = {};
	bool opened = false;

	for (size_t number = 1; !feof(in); number++) {
		json_auto_t *line = NULL;
		json_error_t cause;
		int r = read_line(in, &text, err);

		if (number == 1)
			buffer_drop_front(&text, text_mark_size(text.data, text.size));
		if (!r && (!text.size || strspn(text.data, " \t\r\n") == text.size))
			continue;
		line = r ? NULL : json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, &cause);
		if (!r && !opened)
			r = check_opening(line, trust, &checker->summary->checkpoint, err);
		else if (!r)
			r = line ? check_line(checker, line, err)
			         : error_set(err, EBADMSG, "%s", cause.text);
		if (r < 0)
			return error_wrap(err, r, "%s:%zu:1", path, number);
		opened = true;
	}
	return opened ? 0 : error_set(err, ENOEXEC, "%s:1:1: the file is empty", path);
}

int export_check(FILE *in, const char *path, struct trust *trust, export_visitor *visit,
                 void *context, struct export_summary *summary, struct error *err)
{
	struct checker checker = { .summary = summary, .visit = visit, .context = context };
	struct hash root;
	int r;

	*summary = (struct export_summary){};
	r = check_lines(&checker, in, path, trust, err);
	shown_record_free(&checker.last);
	root = tree_root(&checker.tree);
	if (!r && (checker.tree.size != summary->checkpoint.size ||
	           !hash_equal(&root, &summary->checkpoint.root)))
		return error_set(
			err, EBADMSG,
			"%s: its lines do not add up to its checkpoint; one was changed or "
			"removed",
			path);
	return r;
}
