/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw log verify --proof FILE`, which needs no log. */
#include <inttypes.h>

#include "agent/audit/event_line.h"
#include "agent/cli/log.h"
#include "agent/verify/export.h"
#include "agent/verify/single.h"
#include "agent/verify/verify.h"
#include "base/file.h"
#include "base/json_text.h"
#include "base/text.h"
#include "evidence/event_time.h"

struct finding {
	const char *type;
	struct export_summary summary;
	struct checkpoint old;
	struct shown_record shown;
};

static void finding_free(struct finding *finding)
{
	shown_record_free(&finding->shown);
}

static int check_single(const char *path, struct trust *trust, struct finding *out,
                        struct error *err)
{
	const struct checkpoint *checkpoint = &out->summary.checkpoint;
	_cleanup_buffer_ struct buffer text = {};
	int r = file_read(AT_FDCWD, path, PROOF_TEXT_MAX, &text);
	json_auto_t *proof = NULL;
	json_error_t cause;
	const char *type;

	if (r < 0)
		return error_errno(err, r, "cannot read %s", path);
	buffer_drop_front(&text, text_mark_size(text.data, text.size));
	proof = json_loadb(text.data ?: "", text.size, JSON_REJECT_DUPLICATES, &cause);
	if (!proof)
		return error_set(err, EINVAL, "%s:%d:%d: %s", path, cause.line, cause.column,
		                 cause.text);
	r = proof_json_read_opening(proof, trust, &out->summary.checkpoint, err);
	type = r < 0 ? "" : json_string_value(json_object_get(proof, "type"));
	if (!strcmp(type, "inclusion")) {
		out->type = "inclusion";
		out->summary.records = 1;
		r = single_check_inclusion(proof, checkpoint, &out->shown, err);
		out->summary.without_personal = !r && log_record_lacks_personal(&out->shown.record);
	} else if (!strcmp(type, "consistency")) {
		out->type = "consistency";
		r = single_check_consistency(proof, checkpoint, &out->old, err);
	} else if (!r) {
		r = error_set(err, EINVAL, "this is no proof of inclusion or of consistency");
	}
	return r < 0 ? error_wrap(err, r, "%s", path) : 0;
}

static bool is_same(const struct checkpoint *a, const struct checkpoint *b)
{
	return a->size == b->size && hash_equal(&a->root, &b->root);
}

static int check(const char *path, struct verify_basis *basis, struct finding *out,
                 struct error *err)
{
	_cleanup_fclose_ FILE *in = fopen(path, "re");
	int r = in ? export_check(in, path, &basis->trust, NULL, NULL, &out->summary, err)
	           : error_errno(err, errno, "cannot read %s", path);

	out->type = "export";
	if (r == -ENOEXEC)
		r = check_single(path, &basis->trust, out, err);
	for (size_t i = 0; !r && i < basis->held_count; i++)
		if (!is_same(&basis->held[i].says, &out->summary.checkpoint) &&
		    !is_same(&basis->held[i].says, &out->old))
			r = error_set(err, EBADMSG, "%s is about another checkpoint than %s", path,
			              basis->held[i].path);
	return r;
}

static json_t *finding_to_json(const struct finding *finding)
{
	const struct export_summary *summary = &finding->summary;
	json_t *object = json_pack("{sb ss ss ss sI ss sI}", "ok", true, "status", "proven", "type",
	                           finding->type, "node", summary->checkpoint.origin, "size",
	                           (json_int_t)summary->checkpoint.size, "time",
	                           event_time_format(summary->checkpoint.time_ns, 9).text,
	                           "records", (json_int_t)summary->records);

	if (finding->old.size)
		json_object_set_new(object, "old_size",
		                    json_integer((json_int_t)finding->old.size));
	if (summary->without_personal)
		json_object_set_new(object, "without_personal",
		                    json_integer((json_int_t)summary->without_personal));
	if (summary->tenant_from) {
		json_object_set_new(object, "tenant", json_string(summary->tenant));
		json_object_set_new(object, "complete_from",
		                    json_integer((json_int_t)summary->tenant_from));
	}
	return object;
}

static void print_finding(const struct finding *finding)
{
	const struct export_summary *summary = &finding->summary;
	_cleanup_free_ char *tenant = text_escaped(summary->tenant);
	_cleanup_buffer_ struct buffer line = {};

	printf("ok: the log that %s signed at %s, of %" PRIu64 " records, ",
	       summary->checkpoint.origin, event_time_format(summary->checkpoint.time_ns, 3).text,
	       summary->checkpoint.size);
	if (finding->old.size) {
		printf("continues the one of %" PRIu64 "\n", finding->old.size);
	} else if (finding->shown.event) {
		event_to_line(&line, finding->shown.event);
		printf("has as number %" PRIu64 "\n%s\n", finding->shown.record.fields.sequence,
		       line.data);
	} else {
		printf("has these %" PRIu64 "\n", summary->records);
		if (summary->tenant_from)
			printf("They include all of the tenant '%s' from its number %" PRIu64
			       " on.\n",
			       tenant, summary->tenant_from);
		else if (summary->records < summary->checkpoint.size)
			puts("That does not show that none is left out.");
	}
	if (summary->without_personal)
		printf("The personal fields of %" PRIu64
		       ", such as arguments and paths, were erased or left out.\n",
		       summary->without_personal);
}

int cli_verify_proof(const char *path, struct verify_basis *basis, bool json)
{
	_cleanup_(finding_free) struct finding finding = {};
	struct error err;
	int r;

	if (!basis->trust.count)
		return cli_fail(EXIT_BAD_INPUT,
		                "--proof needs --key; `corpoclaw log key` prints a node's");
	r = check(path, basis, &finding, &err);
	if (r < 0 && (r != -EBADMSG || !json))
		return cli_fail(r == -EBADMSG ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT, "%s",
		                err.message);
	if (r < 0) {
		cli_print_json(json_pack("{sb ss so}", "ok", false, "status", "unproven", "error",
		                         json_shown(err.message)));
		return EXIT_CHECK_FAILED;
	}
	if (json)
		cli_print_json(finding_to_json(&finding));
	else
		print_finding(&finding);
	return EXIT_SUCCESS;
}
