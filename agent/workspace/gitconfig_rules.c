/* SPDX-License-Identifier: Apache-2.0 */
#include <string.h>

#include "agent/workspace/gitconfig.h"
#include "base/text.h"

struct key_names {
	const char *section;
	bool subsection;
	const char *names; /* each between spaces */
};

/* A list of what is harmless, since each release of git adds new ways to run a command. */
static const struct key_names harmless[] = {
	{ "core", false,
	  " repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode"
	  " symlinks autocrlf safecrlf eol quotepath whitespace abbrev sparsecheckout"
	  " sparsecheckoutcone untrackedcache preloadindex compression commitgraph longpaths " },
	{ "extensions", false, " objectformat refstorage worktreeconfig " },
	{ "user", false, " name email useconfigonly " },
	{ "init", false, " defaultbranch " },
	{ "branch", false, " autosetupmerge autosetuprebase sort " },
	{ "branch", true, " merge rebase description vscode-merge-base gh-merge-base " },
	{ "remote", true,
	  " fetch push tagopt mirror prune prunetags promisor partialclonefilter gh-resolved " },
	{ "submodule", false, " active " },
	{ "submodule", true, " active branch ignore shallow " },
	{ "push", false, " default autosetupremote followtags " },
	{ "pull", false, " rebase ff " },
	{ "fetch", false, " prune prunetags " },
	{ "merge", false, " ff conflictstyle " },
	{ "rebase", false, " autostash autosquash updaterefs " },
	{ "commit", false, " gpgsign verbose " },
	{ "tag", false, " gpgsign sort " },
	{ "rerere", false, " enabled autoupdate " },
	{ "gc", false, " auto " },
	{ "maintenance", false, " auto " },
	{ "index", false, " version sparse " },
	{ "color", false, " ui " },
	{ "advice", false, " detachedhead " },
	{ "lfs", false, " repositoryformatversion " },
};

static const struct key_names addresses[] = {
	{ "remote", true, " url pushurl " },
	{ "remote", false, " pushdefault " },
	{ "branch", true, " remote pushremote " },
	{ "submodule", true, " url " },
};

static bool is_listed(const struct git_setting *setting, const struct key_names *rows, size_t count)
{
	size_t length = strlen(setting->name);

	for (; count--; rows++) {
		if (strcmp(rows->section, setting->section) != 0 ||
		    rows->subsection != (setting->subsection != NULL))
			continue;
		for (const char *at = rows->names; (at = strstr(at + 1, setting->name));)
			if (at[-1] == ' ' && at[length] == ' ')
				return true;
	}
	return false;
}

/* NAME::ADDRESS and NAME://ADDRESS start the program git-remote-NAME; "ext" runs its address. */
static bool address_is_plain(const char *address)
{
	static const char *const schemes[] = { "https://", "http://", "ssh://", "git://",
		                               "file://" };
	const char *colon = strchr(address, ':');

	for (const char *c = address; *c; c++)
		if ((unsigned char)*c < ' ' || (*c == '-' && (c == address || strchr("@[", c[-1]))))
			return false;
	for (size_t i = 0; i < ARRAY_SIZE(schemes); i++)
		if (text_starts_with(address, schemes[i]))
			return address[strlen(schemes[i])] != '-';
	return !colon || (colon[1] != ':' && !text_starts_with(colon, "://"));
}

static void collect_if_risky(void *context, const struct git_setting *setting)
{
	/* A remote's name is passed to other commands, and stands for an address if it has none. */
	if (!setting->subsection || address_is_plain(setting->subsection)) {
		if (is_listed(setting, harmless, ARRAY_SIZE(harmless)) &&
		    !(setting->value && *setting->value == '-'))
			return;
		if (is_listed(setting, addresses, ARRAY_SIZE(addresses)) && setting->value &&
		    address_is_plain(setting->value))
			return;
	}
	buffer_printf(context, "%s%s%s\n%s%s%s%c", setting->section, setting->subsection ? "." : "",
	              setting->subsection ?: "", setting->name, setting->value ? "=" : "",
	              setting->value ?: "", '\0');
}

struct risky {
	struct buffer settings;
	bool too_many;
};

static void collect_bounded(void *context, const struct git_setting *setting)
{
	struct risky *risky = context;

	risky->too_many = risky->settings.size > GIT_CONFIG_MAX;
	if (!risky->too_many)
		collect_if_risky(&risky->settings, setting);
}

bool git_config_change_is_harmless(const struct buffer *old, const struct buffer *new)
{
	struct risky before = {}, after = {};
	bool same = git_config_parse(old->data, old->size, collect_bounded, &before) &&
	            git_config_parse(new->data, new->size, collect_bounded, &after) &&
	            !before.too_many && !after.too_many &&
	            before.settings.size == after.settings.size &&
	            (!before.settings.size ||
	             !memcmp(before.settings.data, after.settings.data, before.settings.size));

	buffer_free(&before.settings);
	buffer_free(&after.settings);
	return same;
}
