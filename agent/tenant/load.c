/* SPDX-License-Identifier: Apache-2.0 */
/* The operator's policies as text, taken when the configuration is. */
#include "agent/fleet/bundle.h"
#include "agent/loader/policy_files.h"
#include "agent/paths/paths.h"
#include "agent/paths/trust.h"
#include "agent/tenant/tenancy.h"
#include "base/alloc.h"
#include "base/message.h"
#include "base/text.h"

struct gathering {
	Corpoclaw__PolicyInput *input;
	struct error distrust; /* empty while all is well */
};

static int read_and_keep(void *context, const char *path, struct buffer *out)
{
	struct gathering *gathering = context;
	Corpoclaw__PolicySource source = CORPOCLAW__POLICY_SOURCE__INIT;
	int r = policy_files_read(NULL, path, out);

	if (r < 0)
		return r;
	/* Whoever can edit a bound is not bound by it. Profiles are as safe as this program. */
	if (!text_path_below(path, paths_profile_dir()) &&
	    path_check_trust(path, geteuid(), &gathering->distrust) < 0)
		return -EPERM;
	source.path = (char *)path;
	source.text = (ProtobufCBinaryData){ out->size, (uint8_t *)out->data };
	*ARRAY_PUSH(gathering->input->sources, gathering->input->n_sources) =
		message_copy(&source.base);
	return 0;
}

static int load_reference(struct policy_reference *reference, struct error *err)
{
	Corpoclaw__PolicyInput start = CORPOCLAW__POLICY_INPUT__INIT;
	char *profiles[] = { reference->text, NULL };
	struct policy_loader loader = policy_files_loader();
	_cleanup_(policy_freep) struct policy *policy = NULL;
	bool is_file = *reference->text == '/';
	struct gathering gathering = {};
	int r;

	start.path = is_file ? reference->text : "";
	start.profiles = profiles;
	start.n_profiles = !is_file;
	gathering.input = reference->input = message_copy(&start.base);
	loader.read = read_and_keep;
	loader.context = &gathering;
	r = policy_compile(&loader, is_file ? reference->text : NULL,
	                   is_file ? NULL : (const char *const *)profiles, &policy, err);
	if (*gathering.distrust.message)
		return error_set(err, EPERM, "%s: %s", reference->place,
		                 gathering.distrust.message);
	/* An error within a file has a place of its own. */
	if (r < 0)
		return r == -EINVAL && is_file ? r : error_wrap(err, r, "%s", reference->place);
	reference->digest = xstrdup(policy->digest_text);
	return 0;
}

int tenancy_load(struct tenancy *tenancy, struct error *err)
{
	int r = 0;

	for (size_t i = 0; !r && i < tenancy->reference_count; i++)
		if (!text_starts_with(tenancy->references[i]->text, BUNDLE_REFERENCE))
			r = load_reference(tenancy->references[i], err);
	return r;
}

void tenancy_list_changes(const struct tenancy *before, const struct tenancy *after,
                          struct strings *out)
{
	for (size_t i = 0; i < after->reference_count; i++) {
		const struct policy_reference *now = after->references[i];

		for (size_t j = 0; now->digest && j < before->reference_count; j++) {
			const struct policy_reference *old = before->references[j];

			if (!strcmp(old->text, now->text) && strcmp(old->digest, now->digest) != 0)
				strings_add(out, xasprintf("policy %s", now->text));
		}
	}
}
