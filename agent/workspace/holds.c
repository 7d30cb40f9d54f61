/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/holds.h"

#include "base/alloc.h"
#include "base/text.h"

struct rule {
	const char *name; /* folded; one or two names, at any depth; `*` ends a prefix */
	enum hold hold;
};

static const struct rule rules[] = {
	{ ".corpoclaw*", HOLD_POLICY }, /* also keeps a workload off the names of our drafts */
	{ "corpoclaw.yaml", HOLD_POLICY },
	{ "corpoclaw.yml", HOLD_POLICY },

	{ ".githooks", HOLD_GIT_HOOK },
	{ ".husky", HOLD_GIT_HOOK },
	{ ".pre-commit-config.y*", HOLD_GIT_HOOK },
	{ "lefthook.*", HOLD_GIT_HOOK },
	{ "lefthook-local.*", HOLD_GIT_HOOK },
	{ ".lefthook*", HOLD_GIT_HOOK },
	{ ".gitconfig", HOLD_GIT_CONFIG },
	{ ".config/git", HOLD_GIT_CONFIG },
	{ ".hg/hgrc", HOLD_GIT_CONFIG },

	{ ".envrc*", HOLD_SHELL },
	{ ".direnv", HOLD_SHELL },
	{ "mise.toml", HOLD_SHELL },
	{ "mise.local.toml", HOLD_SHELL },
	{ ".mise*", HOLD_SHELL },
	{ ".profile", HOLD_SHELL },
	{ ".bashrc", HOLD_SHELL },
	{ ".bash_profile", HOLD_SHELL },
	{ ".bash_login", HOLD_SHELL },
	{ ".bash_logout", HOLD_SHELL },
	{ ".bash_aliases", HOLD_SHELL },
	{ ".zshrc", HOLD_SHELL },
	{ ".zshenv", HOLD_SHELL },
	{ ".zprofile", HOLD_SHELL },
	{ ".zlogin", HOLD_SHELL },
	{ ".ssh", HOLD_SHELL },
	{ ".config/fish", HOLD_SHELL },
	{ ".config/direnv", HOLD_SHELL },
	{ ".config/autostart", HOLD_SHELL },
	{ ".config/systemd", HOLD_SHELL },

	{ ".claude", HOLD_AGENT },
	{ ".claude.json", HOLD_AGENT },
	{ "claude.md", HOLD_AGENT },
	{ "claude.local.md", HOLD_AGENT },
	{ ".codex", HOLD_AGENT },
	{ ".agents", HOLD_AGENT },
	{ "agents.md", HOLD_AGENT },
	{ "agents.override.md", HOLD_AGENT },
	{ ".gemini", HOLD_AGENT },
	{ "gemini.md", HOLD_AGENT },
	{ ".mcp.json", HOLD_AGENT },
	{ ".cursor", HOLD_AGENT },
	{ ".cursorrules", HOLD_AGENT },
	{ ".windsurf*", HOLD_AGENT },
	{ ".clinerules", HOLD_AGENT },
	{ ".continue", HOLD_AGENT },
	{ ".roo", HOLD_AGENT },
	{ ".kiro", HOLD_AGENT },
	{ ".amazonq", HOLD_AGENT },
	{ ".aider.conf.yml", HOLD_AGENT },
	{ ".opencode", HOLD_AGENT },
	{ "opencode.json*", HOLD_AGENT },
	{ ".github/copilot-instructions.md", HOLD_AGENT },
	{ ".github/hooks", HOLD_AGENT },

	{ ".vscode", HOLD_EDITOR },
	{ ".idea", HOLD_EDITOR },
	{ ".zed", HOLD_EDITOR },
	{ ".helix", HOLD_EDITOR },
	{ ".devcontainer*", HOLD_EDITOR },
	{ ".exrc", HOLD_EDITOR },
	{ ".vimrc", HOLD_EDITOR },
	{ ".lvimrc", HOLD_EDITOR },
	{ ".vim", HOLD_EDITOR },
	{ ".nvimrc", HOLD_EDITOR },
	{ ".nvim.lua", HOLD_EDITOR },
	{ ".lazy.lua", HOLD_EDITOR },
	{ ".config/nvim", HOLD_EDITOR },
	{ ".dir-locals*", HOLD_EDITOR },
	{ ".emacs*", HOLD_EDITOR },
};

/* From the top of a git directory. */
static const struct rule git_rules[] = {
	{ "hooks", HOLD_GIT_HOOK },
	{ "rebase-merge/git-rebase-todo", HOLD_GIT_HOOK }, /* has `exec` lines */
	{ "commondir", HOLD_GIT_LAYOUT },
	{ "gitdir", HOLD_GIT_LAYOUT },
	{ "objects/info/alternates", HOLD_GIT_LAYOUT },
};

/* Is `rest` the rule's path or below it? With `redirects`, or on the way to it? */
static enum hold rule_find(const struct rule *rule, size_t count, const char *rest, bool redirects)
{
	for (; count--; rule++) {
		size_t same = 0;

		while (rest[same] && rest[same] == rule->name[same] && rule->name[same] != '*')
			same++;
		if (rule->name[same] == '*' ||
		    (!rule->name[same] && (!rest[same] || rest[same] == '/')) ||
		    (redirects && !rest[same] && rule->name[same] == '/'))
			return rule->hold;
	}
	return HOLD_NONE;
}

/* Git takes a folder of any name for a repository if it looks like one, and HEAD is needed. */
bool holds_is_git_dir(struct holds *holds, const char *folder)
{
	_cleanup_free_ char *folded = path_folded(folder), *head = path_join(folder, "HEAD");
	_cleanup_free_ char *rooted = xasprintf("/%s/", folded);
	int64_t known = string_map_get(&holds->git_dirs, folded, strlen(folded));
	const char *top = strstr(rooted, "/.git/");
	struct stat status;

	if (!strcmp(path_name(folded), ".git"))
		return true;
	/* refs/remotes/origin has a HEAD, and a branch may be called "config". */
	if (top && (text_starts_with(top, "/.git/refs/") || text_starts_with(top, "/.git/logs/")))
		return false;
	if (known == GIT_DIR_UNKNOWN) {
		bool has_head =
			tree_stat(holds->host, head, &status) == 0 && !S_ISDIR(status.st_mode);

		known = has_head ? GIT_DIR_YES : GIT_DIR_NO;
		string_map_set(&holds->git_dirs, folded, known);
	}
	return known == GIT_DIR_YES;
}

bool holds_is_git_config(struct holds *holds, const char *path)
{
	_cleanup_free_ char *name = path_folded(path_name(path)), *folder = path_parent(path);

	return (!strcmp(name, "config") || !strcmp(name, "config.worktree")) &&
	       holds_is_git_dir(holds, folder);
}

bool holds_may_be_policy(const char *path)
{
	return text_ends_with(path, ".yaml") || text_ends_with(path, ".yml");
}

static bool is_sample_hook(const char *rest, mode_t mode)
{
	return S_ISREG(mode) && text_starts_with(rest, "hooks/") &&
	       path_name(rest) == rest + strlen("hooks/") && text_ends_with(rest, ".sample");
}

static enum hold check_names(struct holds *holds, const char *path, const char *folded, mode_t mode,
                             bool redirects)
{
	const char *spelled = path;

	for (const char *rest = folded;; rest++, spelled++) {
		enum hold hold = rule_find(rules, ARRAY_SIZE(rules), rest, redirects);

		if (hold)
			return hold;
		hold = rule_find(git_rules, ARRAY_SIZE(git_rules), rest, redirects);
		if (hold && !is_sample_hook(rest, mode)) {
			_cleanup_free_ char *folder = xstrndup(path, MAX(spelled - path - 1, 0));

			if (holds_is_git_dir(holds, folder))
				return hold;
		}
		rest = strchr(rest, '/');
		spelled = strchr(spelled, '/');
		if (!rest || !spelled)
			return text_ends_with(folded, ".code-workspace") ? HOLD_EDITOR : HOLD_NONE;
	}
}

enum hold holds_check(struct holds *holds, const char *path, mode_t mode)
{
	_cleanup_free_ char *folded = path_folded(path);
	bool link = S_ISLNK(mode);
	enum hold hold = guards_find(&holds->protected, folded, link);

	hold = hold ?: check_names(holds, path, folded, mode, link);
	hold = hold ?: guards_find(&holds->held, folded, link);
	if (!hold && !S_ISDIR(mode) && !strcmp(path_name(folded), ".git"))
		return HOLD_GIT_LAYOUT;
	return hold;
}

void holds_notice(struct holds *holds, const struct tree_entry *entry)
{
	if (S_ISLNK(entry->status.st_mode))
		strings_add(&holds->links, xstrdup(entry->path));
	if (!S_ISDIR(entry->status.st_mode) &&
	    (!strcmp(entry->name, "config") || !strcmp(entry->name, "config.worktree")))
		strings_add(&holds->configs, xstrdup(entry->path));
}

/* Editing what a held symlink points at is as good as editing the link. True if it was held. */
static bool follow_link(struct holds *holds, const char *link)
{
	const char *workspace = holds->inventory->workspace;
	_cleanup_free_ char *folded = path_folded(link);
	enum hold hold = check_names(holds, link, folded, S_IFLNK, false);

	hold = hold ?: guards_find(&holds->held, folded, false);
	if (!hold && holds_is_git_config(holds, link))
		hold = HOLD_GIT_CONFIG;
	if (hold) {
		guards_add(&holds->held, workspace, link, hold);
		return true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		const char *below = text_path_below(rules[i].name, path_name(folded));
		_cleanup_free_ char *path = below ? path_join(link, below) : NULL;

		if (path)
			guards_add(&holds->held, workspace, path, rules[i].hold);
	}
	return false;
}

void holds_resolve(struct holds *holds)
{
	const struct inventory *inventory = holds->inventory;
	size_t known;

	for (size_t i = 0; i < inventory->protected.count; i++)
		guards_add(&holds->protected, inventory->workspace, inventory->protected.items[i],
		           HOLD_PROTECTED);
	for (size_t i = 0; i < inventory->policies.count; i++)
		guards_add(&holds->held, inventory->workspace, inventory->policies.items[i],
		           HOLD_POLICY);
	holds_follow_git(holds);
	do { /* a link may lead to a folder with more links in it */
		known = holds->held.paths.count;
		for (size_t i = 0; i < holds->links.count; i++)
			if (holds->links.items[i] && follow_link(holds, holds->links.items[i]))
				free(TAKE_PTR(holds->links.items[i]));
	} while (holds->held.paths.count > known);
}

void holds_free(struct holds *holds)
{
	strings_free(&holds->links);
	strings_free(&holds->configs);
	string_map_free(&holds->git_dirs);
	guards_free(&holds->held);
	guards_free(&holds->protected);
}
