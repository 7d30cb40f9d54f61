/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/report/bundle.h"

#include <inttypes.h>
#include <openssl/evp.h>

#include "agent/report/assets.h"
#include "agent/report/mapping.h"
#include "agent/report/page.h"
#include "base/openssl.h"
#include "evidence/base64.h"

const char *const bundle_names[BUNDLE_FILES] = {
	[BUNDLE_CHECKPOINT] = "checkpoint", [BUNDLE_KEY] = "log.pub",
	[BUNDLE_MAPPING] = "mapping.json",  [BUNDLE_PAGE] = "report.html",
	[BUNDLE_README] = "README.txt",
};

struct reading {
	const struct log_filter *scope;
	struct findings *findings;
	uint64_t stranger; /* the first record that the scope does not match */
};

static void take_record(const struct log_record *record, const Corpoclaw__Event *event,
                        void *context)
{
	struct reading *reading = context;

	if (log_filter_matches(reading->scope, event))
		findings_add(reading->findings, record, event);
	else
		reading->stranger = reading->stranger ?: record->fields.sequence;
}

struct hash_text bundle_digest(const struct buffer *file)
{
	struct hash hash = hash_of_bytes(file->data, file->size);

	return hash_hex(&hash);
}

static struct hash_text digest_stream(FILE *in)
{
	_cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();
	char block[1 << 16];
	struct hash hash;

	if (!context || !EVP_DigestInit(context, EVP_sha256()))
		abort();
	while (!feof(in) && !ferror(in))
		EVP_DigestUpdate(context, block, fread(block, 1, sizeof(block), in));
	EVP_DigestFinal(context, hash.bytes, NULL);
	return hash_hex(&hash);
}

/* The believed key under which `note` is the export's checkpoint, or NULL. */
static const struct note_key *find_signer(const char *note, const struct checkpoint *proven,
                                          const struct trust *trust)
{
	struct checkpoint says;

	if (checkpoint_parse(note, &says, NULL) < 0 || says.size != proven->size ||
	    says.time_ns != proven->time_ns || !hash_equal(&says.root, &proven->root) ||
	    strcmp(says.origin, proven->origin) != 0)
		return NULL;
	for (size_t i = 0; i < trust->count; i++)
		if (note_is_signed_by(note, &trust->keys[i].key))
			return &trust->keys[i].key;
	return NULL;
}

static json_t *describe_proof(const struct export_summary *summary, const struct note_key *signer,
                              const struct bundle_premises *premises)
{
	static const char *const stated[] = { "host_gaps", "expired_records", "later_records" };
	const struct checkpoint *checkpoint = &summary->checkpoint;
	_cleanup_buffer_ struct buffer root = {};
	json_t *proof;

	base64_encode(&root, checkpoint->root.bytes, HASH_SIZE);
	proof = json_pack("{sb s{so so ss so so}}", "ok", true, "checkpoint", "node",
	                  fact_text(checkpoint->origin), "size", fact_number(checkpoint->size),
	                  "root", root.data, "time", fact_time(checkpoint->time_ns), "key",
	                  fact_text(note_key_format(signer).text));
	fact_add(proof, "tenant_from", premises->scope->tenant ? summary->tenant_from : 0);
	for (size_t i = 0; i < ARRAY_SIZE(stated); i++)
		fact_add(proof, stated[i], fact_number_at(premises->stated, stated[i]));
	return proof;
}

static void write_files(struct bundle *bundle, const char *note, const struct note_key *signer)
{
	_cleanup_free_ char *mapping = json_dumps(bundle->mapping, JSON_INDENT(1));

	buffer_printf(&bundle->files[BUNDLE_CHECKPOINT], "%s", note);
	buffer_printf(&bundle->files[BUNDLE_KEY], "%s\n", note_key_format(signer).text);
	buffer_printf(&bundle->files[BUNDLE_MAPPING], "%s\n", mapping);
	buffer_printf(&bundle->files[BUNDLE_README], "%s", asset_readme_txt);
	page_render(&bundle->files[BUNDLE_PAGE], bundle->findings, bundle->mapping);
}

int bundle_derive(struct bundle *out, FILE *records, const char *path,
                  const struct bundle_premises *premises, struct trust *trust, struct error *err)
{
	_cleanup_(findings_freep) struct findings *findings = findings_new(premises->scope);
	struct reading reading = { .scope = premises->scope, .findings = findings };
	const struct note_key *signer;
	struct export_summary summary;
	int r = export_check(records, path, trust, take_record, &reading, &summary, err);

	if (r < 0)
		return r;
	if (reading.stranger)
		return error_set(err, EBADMSG,
		                 "%s: record %" PRIu64 " is outside the bundle's scope", path,
		                 reading.stranger);
	if (!summary.records)
		return error_set(err, ENODATA, "%s holds no record", path);
	signer = find_signer(premises->checkpoint, &summary.checkpoint, trust);
	if (!signer)
		return error_set(err, EBADMSG,
		                 "the file `checkpoint` is not the one that %s rests on", path);
	if (fseek(records, 0, SEEK_SET) == 0)
		out->records_digest = digest_stream(records);
	if (!feof(records) || !*out->records_digest.text)
		return error_set(err, EIO, "cannot read %s again", path);
	out->findings = findings_conclude(findings, describe_proof(&summary, signer, premises));
	out->mapping = mapping_of(out->findings);
	write_files(out, premises->checkpoint, signer);
	return 0;
}

void bundle_free(struct bundle *bundle)
{
	for (enum bundle_file file = 0; file < BUNDLE_FILES; file++)
		buffer_free(&bundle->files[file]);
	json_decref(TAKE_PTR(bundle->findings));
	json_decref(TAKE_PTR(bundle->mapping));
}
