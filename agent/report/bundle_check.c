/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>
#include <sys/stat.h>

#include "agent/report/bundle.h"
#include "agent/report/mapping.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/listing.h"
#include "evidence/event_time.h"

#define MANIFEST_MAX (4u << 20)

/* The bundle as it lies there. */
struct found {
	int folder;
	json_t *manifest;
	struct log_filter scope;
	struct buffer files[BUNDLE_FILES];
};

static void found_free(struct found *found)
{
	closep(&found->folder);
	json_decref(found->manifest);
	for (enum bundle_file file = 0; file < BUNDLE_FILES; file++)
		buffer_free(&found->files[file]);
}

static int open_file(const struct found *found, const char *name, struct error *err)
{
	_cleanup_close_ int fd = -1;
	struct stat status;

	if (fstatat(found->folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
		return error_set(err, EBADMSG, "%s is missing", name);
	fd = openat(found->folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 && errno != ELOOP)
		return error_errno(err, errno, "cannot read %s", name);
	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		return error_set(err, EBADMSG, "%s is not a regular file", name);
	return TAKE_FD(fd);
}

static int read_file(const struct found *found, const char *name, size_t limit, struct buffer *out,
                     struct error *err)
{
	_cleanup_close_ int fd = open_file(found, name, err);
	int r;

	if (fd < 0)
		return fd;
	buffer_extend(out, 0);
	r = fd_read_all(fd, limit, out);
	if (r == -EFBIG)
		return error_set(err, EBADMSG, "%s is larger than %s", name,
		                 number_as_size(limit).text);
	return r < 0 ? error_errno(err, r, "cannot read %s", name) : 0;
}

static int read_scope(struct found *found, struct error *err)
{
	json_t *written = fact_at(found->manifest, "scope");
	struct log_filter *scope = &found->scope;
	json_auto_t *understood = NULL;

	scope->sandbox = json_string_value(fact_at(written, "sandbox"));
	scope->task = json_string_value(fact_at(written, "task"));
	scope->tenant = json_string_value(fact_at(written, "tenant"));
	event_time_parse(fact_text_at(written, "since"), 0, &scope->since_ns);
	event_time_parse(fact_text_at(written, "until"), 0, &scope->until_ns);
	understood = scope_to_json(scope);
	if (!json_equal(written, understood) || !(scope->sandbox || scope->task || scope->tenant))
		return error_set(err, EBADMSG, BUNDLE_MANIFEST ": its scope is not valid");
	return 0;
}

static int read_manifest(struct found *found, uint64_t own_edition, struct error *err)
{
	_cleanup_buffer_ struct buffer text = {};
	int r = read_file(found, BUNDLE_MANIFEST, MANIFEST_MAX, &text, err);
	json_error_t cause;

	if (r < 0)
		return r;
	found->manifest = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, &cause);
	if (!found->manifest)
		return error_set(err, EBADMSG, BUNDLE_MANIFEST ":%d:%d: %s", cause.line,
		                 cause.column, cause.text);
	if (strcmp(fact_text_at(found->manifest, "format"), BUNDLE_FORMAT) != 0 ||
	    !fact_number_at(found->manifest, "version") ||
	    !fact_number_at(found->manifest, "edition"))
		return error_set(err, EBADMSG, BUNDLE_MANIFEST " is not an evidence bundle's");
	if (fact_number_at(found->manifest, "version") > BUNDLE_VERSION ||
	    fact_number_at(found->manifest, "edition") > own_edition)
		return error_set(err, EOPNOTSUPP,
		                 "the bundle says that a later release made it; check it with one");
	return read_scope(found, err);
}

static bool belongs(const char *name)
{
	for (enum bundle_file file = 0; file < BUNDLE_FILES; file++)
		if (!strcmp(name, bundle_names[file]))
			return true;
	/* File managers leave hidden files behind. */
	return *name == '.' || !strcmp(name, BUNDLE_RECORDS) || !strcmp(name, BUNDLE_MANIFEST);
}

static int refuse_strangers(const struct found *found, struct error *err)
{
	_cleanup_closedir_ DIR *listing = listing_of(found->folder);

	if (!listing)
		return error_errno(err, errno, "cannot list it");
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (!belongs(entry->d_name))
			return error_set(err, EBADMSG,
			                 "%s is no part of a bundle, and nothing vouches for it",
			                 entry->d_name);
	return 0;
}

/* They lead from a key that the checker has long held to today's. One that is not signed does
 * nothing. */
static void follow_hand_overs(const json_t *notes, struct trust *trust)
{
	for (size_t i = 0; i < json_array_size(notes); i++) {
		const char *note = json_string_value(json_array_get(notes, i)) ?: "";
		struct checkpoint says;

		if (checkpoint_parse(note, &says, NULL) == 0)
			trust_judge(trust, note, &says);
	}
}

static int derive(const struct found *found, struct trust *trust, struct bundle *out,
                  struct error *err)
{
	const struct bundle_premises premises = { &found->scope,
		                                  found->files[BUNDLE_CHECKPOINT].data,
		                                  fact_at(found->manifest, "stated") };
	const struct buffer *key = &found->files[BUNDLE_KEY];
	_cleanup_fclose_ FILE *records = NULL;
	int r;

	if (!trust->count &&
	    trust_add_text(trust, bundle_names[BUNDLE_KEY], key->data, key->size, err) < 0)
		return -EBADMSG;
	follow_hand_overs(fact_at(found->manifest, "hand_overs"), trust);
	r = open_file(found, BUNDLE_RECORDS, err);
	if (r < 0)
		return r;
	records = fdopen(r, "r");
	if (!records)
		abort();
	r = bundle_derive(out, records, BUNDLE_RECORDS, &premises, trust, err);
	return r < 0 && !ferror(records) ? -EBADMSG : r;
}

static int compare_file(const struct found *found, const struct bundle *derived,
                        enum bundle_file file, struct error *err)
{
	const struct buffer *theirs = &found->files[file], *ours = &derived->files[file];
	size_t at = 0, line = 1;

	for (; at < MIN(theirs->size, ours->size) && theirs->data[at] == ours->data[at]; at++)
		line += ours->data[at] == '\n';
	if (at == theirs->size && at == ours->size)
		return 0;
	return error_set(err, EBADMSG, "%s:%zu: this is not what the proven records give",
	                 bundle_names[file], line);
}

static int compare_figures(const struct found *found, const struct bundle *derived,
                           struct error *err)
{
	const struct buffer *text = &found->files[BUNDLE_MAPPING];
	json_auto_t *mapping = json_loadb(text->data, text->size, JSON_REJECT_DUPLICATES, NULL);
	json_auto_t *theirs = mapping_figures(mapping);
	json_auto_t *ours = mapping_figures(derived->mapping);

	if (json_equal(theirs, ours))
		return 0;
	return error_set(err, EBADMSG, "%s: its figures are not what the proven records give",
	                 bundle_names[BUNDLE_MAPPING]);
}

static int compare_digest(const struct found *found, const char *name, struct hash_text digest,
                          struct error *err)
{
	const json_t *listed = json_object_get(fact_at(found->manifest, "sha256"), name);

	if (!strcmp(json_string_value(listed) ?: "", digest.text))
		return 0;
	return error_set(err, EBADMSG, "%s does not have the digest that the manifest lists", name);
}

static int compare(const struct found *found, const struct bundle_check *check, struct error *err)
{
	const struct bundle *derived = &check->derived;
	int r = compare_digest(found, BUNDLE_RECORDS, derived->records_digest, err);

	for (enum bundle_file file = 0; r == 0 && file < BUNDLE_FILES; file++) {
		if (check->page_checked || file == BUNDLE_CHECKPOINT || file == BUNDLE_KEY)
			r = compare_file(found, derived, file, err);
		r = r
		            ?: compare_digest(found, bundle_names[file],
		                              bundle_digest(&found->files[file]), err);
	}
	return r ?: compare_figures(found, derived, err);
}

int bundle_check(const char *path, struct trust *trust, uint64_t own_edition,
                 struct bundle_check *out, struct error *err)
{
	_cleanup_(found_free) struct found found = {
		.folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
	};
	int r;

	if (found.folder < 0)
		return error_errno(err, errno, "cannot open %s", path);
	r = read_manifest(&found, own_edition, err) ?: refuse_strangers(&found, err);
	for (enum bundle_file file = 0; r == 0 && file < BUNDLE_FILES; file++)
		r = read_file(&found, bundle_names[file], BUNDLE_FILE_MAX, &found.files[file], err);
	out->edition = fact_number_at(found.manifest, "edition");
	out->page_checked = out->edition == own_edition;
	r = r ?: derive(&found, trust, &out->derived, err);
	r = r ?: compare(&found, out, err);
	return r < 0 ? error_wrap(err, r, "%s", path) : 0;
}
