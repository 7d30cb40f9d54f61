/* SPDX-License-Identifier: Apache-2.0 */
/* What a class needs in Kata's own file, if its host is to see no image, weights or prompt. */
#include <string.h>

#include "agent/kata/audit.h"
#include "base/alloc.h"

#define SNP_POLICY_DEBUG (1ULL << 19)

struct review {
	const struct kata_settings *settings;
	const char *hypervisor;
	json_t *findings;
	struct finding place; /* of the key that was last looked up */
};

static struct setting find(struct review *review, const char *section, const char *key)
{
	const char *name = strcmp(section, "hypervisor") ? NULL : review->hypervisor;
	struct setting setting =
		kata_settings_find(review->settings, section, name, key, &review->place.line);

	review->place.check = key;
	review->place.file = setting.file->path;
	return setting;
}

static void complain(struct review *review, const char *why, const char *fix)
{
	review->place.fix = fix;
	kata_report(review->findings, review->place, "%s", why);
}

static bool lists(struct setting setting, const char *word)
{
	return setting.item && strings_have(&setting.item->values, word);
}

static void check_protection(struct review *review, Attest__Platform platform)
{
	struct setting policy;
	bool snp;

	if (!setting_is_true(find(review, "hypervisor", "confidential_guest")))
		complain(review,
		         "the guest is a plain virtual machine, whose memory the host reads",
		         "use the class of SEV-SNP or TDX");
	snp = setting_is_true(find(review, "hypervisor", "sev_snp_guest"));
	if (platform && snp != (platform == ATTEST__PLATFORM__PLATFORM_SNP))
		complain(review, "the class is for another platform than the policy's",
		         "use the class of the policy's platform");
	policy = find(review, "hypervisor", "snp_guest_policy");
	if (setting_number(policy) & SNP_POLICY_DEBUG)
		complain(review, "the guest lets its host debug it", "clear bit 19");
	if (setting_is_true(find(review, "hypervisor", "enable_guest_swap")))
		complain(review, "the guest's memory is swapped to a file of the host's",
		         "set it to false");
}

static void check_root(struct review *review)
{
	if (!strstr(setting_text(find(review, "hypervisor", "kernel_verity_params")), "root_hash="))
		complain(review, "the guest's root is not under dm-verity",
		         "use Kata's confidential image, with the parameters that came with it");
}

/* Kata takes these for patterns. Its Rust runtime passes over an annotation that fits none. */
static void check_init_data(struct review *review)
{
	struct setting enabled = find(review, "hypervisor", "enable_annotations");

	if (!lists(enabled, "cc_init_data") && !lists(enabled, "^cc_init_data$") &&
	    !lists(enabled, ".*"))
		complain(review, "the guest would not get a pod's init data",
		         "add \"cc_init_data\" to it");
}

bool kata_snapshotter_skips_pull(const char *snapshotter)
{
	return strstr(snapshotter, "nydus");
}

static void check_images(struct review *review, const char *snapshotter)
{
	if (strcmp(setting_text(find(review, "hypervisor", "shared_fs")), "none") != 0)
		complain(review, "the host serves the guest's files", "set it to \"none\"");
	if (!snapshotter || kata_snapshotter_skips_pull(snapshotter) ||
	    lists(find(review, "runtime", "experimental"), "force_guest_pull") ||
	    setting_is_true(find(review, "runtime", "experimental_force_guest_pull")))
		return;
	complain(review, "the host pulls and unpacks the pod's images",
	         "give the class the nydus snapshotter in containerd, as kata-deploy does");
}

/* With no such table every setting is unset, and fails as that. */
static void list_hypervisors(const struct kata_settings *settings, struct strings *out)
{
	kata_settings_names(settings, "hypervisor", out);
	if (!out->count)
		strings_add(out, xstrdup("qemu"));
}

bool kata_claims_confidential(const struct kata_settings *settings)
{
	_cleanup_(strings_free) struct strings names = {};
	bool claimed = false;

	list_hypervisors(settings, &names);
	for (size_t i = 0; i < names.count; i++) {
		struct review review = { .settings = settings, .hypervisor = names.items[i] };

		claimed |= setting_is_true(find(&review, "hypervisor", "confidential_guest"));
	}
	return claimed;
}

void kata_check_confidential(const struct kata_settings *settings, Attest__Platform platform,
                             const char *snapshotter, json_t *findings)
{
	_cleanup_(strings_free) struct strings names = {};

	list_hypervisors(settings, &names);
	for (size_t i = 0; i < names.count; i++) {
		struct review review = {
			settings, names.items[i], findings, { .severity = SEVERITY_MEDIUM }
		};

		check_protection(&review, platform);
		check_root(&review);
		if (platform)
			check_init_data(&review);
		check_images(&review, snapshotter);
	}
}
