/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/fleet/policy_set.h"

#include "agent/loader/policy_files.h"
#include "agent/paths/paths.h"
#include "base/alloc.h"
#include "base/message.h"
#include "base/text.h"
#include "policy-compiler/values.h"

#define SUFFIX ".yaml"

/* Where the text of `path` goes. A node has its profiles in another folder, and of another age. */
static json_t *shelf_of(const json_t *entry, const char *path, const char **key)
{
	_cleanup_free_ char *folder = policy_normalise_path(paths_profile_dir());
	const char *profile = text_path_below(path, folder);

	*key = profile ?: path;
	return json_object_get(entry, profile ? "profiles" : "files");
}

static int read_and_keep(void *entry, const char *path, struct buffer *out)
{
	int r = policy_files_read(NULL, path, out);
	const char *key;
	json_t *shelf = shelf_of(entry, path, &key);

	if (!r && json_object_set_new(shelf, key, json_stringn(out->data ?: "", out->size)) < 0)
		return -EILSEQ;
	return r;
}

static int read_kept(void *entry, const char *path, struct buffer *out)
{
	const char *key;
	const json_t *shelf = shelf_of(entry, path, &key), *text = json_object_get(shelf, key);

	if (text)
		buffer_append(out, json_string_value(text), json_string_length(text));
	return text ? 0 : -ENOENT;
}

static int gather_one(json_t *set, const char *file, struct error *err)
{
	_cleanup_free_ char *name = xstrndup(file, strlen(file) - strlen(SUFFIX));
	_cleanup_(policy_freep) struct policy *policy = NULL;
	struct policy_loader loader = policy_files_loader();
	int r;

	if (fleet_check_name(name, err) < 0)
		return error_wrap(err, EINVAL, "%s:1:1", file);
	loader.read = read_and_keep;
	loader.context = json_pack("{ss s{} s{}}", "path", file, "files", "profiles");
	json_object_set_new(set, name, loader.context);
	r = policy_compile(&loader, file, NULL, &policy, err);
	if (!r)
		json_object_set_new(loader.context, "digest", json_string(policy->digest_text));
	return r;
}

int policy_set_gather(json_t **out, struct error *err)
{
	json_auto_t *set = json_object();
	struct dirent **entries = NULL;
	int count = scandir(".", &entries, NULL, alphasort), r = 0;

	for (int i = 0; i < count; i++) {
		const char *file = entries[i]->d_name, *suffix = strrchr(file, '.') ?: "";

		if (!r && *file != '.' && !strcmp(suffix, SUFFIX))
			r = gather_one(set, file, err);
		else if (!r && *file != '.' &&
		         (!strcasecmp(suffix, SUFFIX) || !strcasecmp(suffix, ".yml")))
			r = error_set(err, EINVAL, "%s:1:1: name a policy of a bundle NAME" SUFFIX,
			              file);
		free(entries[i]);
	}
	free((void *)entries);
	if (!r && !json_object_size(set))
		return error_set(err, ENOENT, "the folder has no policy, as NAME" SUFFIX);
	*out = r ? NULL : json_incref(set);
	return r;
}

static bool holds_only_text(json_t *shelf)
{
	const char *key;
	json_t *text;

	json_object_foreach(shelf, key, text)
		if (!json_is_string(text))
			return false;
	return json_is_object(shelf);
}

static int check_one(const char *name, json_t *entry, struct error *err)
{
	const struct policy_loader loader = { .read = read_kept,
		                              .context = entry,
		                              .profile_dir = paths_profile_dir() };
	_cleanup_(policy_freep) struct policy *policy = NULL;
	json_t *files, *profiles;
	const char *path, *digest;

	if (fleet_check_name(name, err) < 0)
		return -EINVAL;
	if (json_unpack(entry, "{ss ss so so}", "path", &path, "digest", &digest, "files", &files,
	                "profiles", &profiles) < 0 ||
	    !holds_only_text(files) || !holds_only_text(profiles))
		return error_set(err, EINVAL, "the policy '%s' is malformed", name);
	if (policy_compile(&loader, path, NULL, &policy, err) < 0)
		return error_wrap(err, EINVAL, "this version cannot compile the policy '%s'", name);
	if (strcmp(policy->digest_text, digest) != 0)
		return error_set(err, EINVAL, "the policy '%s' compiles to another digest here",
		                 name);
	return 0;
}

int policy_set_check(json_t *set, struct error *err)
{
	const char *name;
	json_t *entry;

	if (!json_object_size(set) || json_object_size(set) > POLICY_SET_MAX)
		return error_set(err, EINVAL, "a bundle has 1 to %d policies", POLICY_SET_MAX);
	json_object_foreach(set, name, entry)
		if (check_one(name, entry, err) < 0)
			return -EINVAL;
	return 0;
}

const char *policy_set_member_digest(const json_t *set, const char *name)
{
	return json_string_value(json_object_get(json_object_get(set, name), "digest"));
}

struct digest_text policy_set_fingerprint(json_t *set)
{
	json_auto_t *digests = json_object();
	_cleanup_free_ char *text = NULL;
	const char *name;
	json_t *entry;

	json_object_foreach(set, name, entry)
		json_object_set(digests, name, json_object_get(entry, "digest"));
	text = json_dumps(digests, JSON_COMPACT | JSON_SORT_KEYS);
	if (!text)
		abort();
	return digest_text_of(text, strlen(text));
}

static void add_sources(json_t *shelf, const char *folder, Corpoclaw__CandidatePolicy *out)
{
	const char *key;
	json_t *text;

	json_object_foreach(shelf, key, text) {
		Corpoclaw__PolicySource source = CORPOCLAW__POLICY_SOURCE__INIT;
		_cleanup_free_ char *given = xasprintf("%s%s%s", folder, *folder ? "/" : "", key);
		_cleanup_free_ char *path = policy_normalise_path(given);

		source.path = path;
		source.text = message_bytes(json_string_value(text));
		*ARRAY_PUSH(out->sources, out->n_sources) = message_copy(&source.base);
	}
}

static void unfold(const json_t *entry, Corpoclaw__CandidatePolicy *out)
{
	out->path = (char *)json_string_value(json_object_get(entry, "path"));
	add_sources(json_object_get(entry, "files"), "", out);
	add_sources(json_object_get(entry, "profiles"), paths_profile_dir(), out);
}

static void free_sources(Corpoclaw__CandidatePolicy *policy)
{
	while (policy->n_sources)
		message_free(policy->sources[--policy->n_sources]);
	free((void *)policy->sources);
}

Corpoclaw__PolicyInput *policy_set_input(const json_t *set, const json_t *shadow, const char *name)
{
	_cleanup_(free_sources) Corpoclaw__CandidatePolicy now = CORPOCLAW__CANDIDATE_POLICY__INIT,
							   next = now;
	const char *digest = policy_set_member_digest(set, name);
	Corpoclaw__PolicyInput input = CORPOCLAW__POLICY_INPUT__INIT;

	if (!digest)
		return NULL;
	unfold(json_object_get(set, name), &now);
	input.bundled = (char *)name;
	input.path = now.path;
	input.sources = now.sources;
	input.n_sources = now.n_sources;
	if (strcmp(policy_set_member_digest(shadow, name) ?: digest, digest) != 0) {
		unfold(json_object_get(shadow, name), &next);
		input.candidate = &next;
	}
	return message_copy(&input.base);
}
