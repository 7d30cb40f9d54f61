/* SPDX-License-Identifier: Apache-2.0 */
/* Whether caveats allow a deed. Each is judged alone, so one more can only refuse more. */
#include <string.h>

#include "agent/token/caveat.h"
#include "agent/token/grant.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "policy-compiler/request.h"

/* Of one kind of term in an `only`. */
struct finding {
	bool named;
	bool matched;
};

/* Copies the list's first item, and moves on: to NULL after the last. */
static bool take_item(const char **list, char item[CAVEAT_ITEM_MAX])
{
	const char *end = strstr(*list, CAVEAT_SEPARATOR);
	size_t length = end ? (size_t)(end - *list) : strlen(*list);

	if (length >= CAVEAT_ITEM_MAX)
		return false;
	memcpy(item, *list, length);
	item[length] = '\0';
	*list = end ? end + strlen(CAVEAT_SEPARATOR) : NULL;
	return true;
}

static bool lists_host(const char *list, const char *host)
{
	char item[CAVEAT_ITEM_MAX];

	while (host && list && take_item(&list, item))
		if (!strcmp(item, host))
			return true;
	return false;
}

/* A final '*' stands for any rest. */
static bool name_matches(const char *pattern, const char *name)
{
	size_t length = strlen(pattern);

	if (!name)
		return false;
	if (length && pattern[length - 1] == '*')
		return !strncmp(pattern, name, length - 1);
	return !strcmp(pattern, name);
}

static bool term_matches(enum grant_part part, const char *value, const struct deed *deed)
{
	switch (part) {
	case GRANT_REQUEST:
		return deed->method && deed->path &&
		       request_matches(value, deed->method, deed->path);
	case GRANT_TOOL:
		return name_matches(value, deed->tool);
	case GRANT_EFFECT:
		return !deed->effect || !strcmp(value, deed->effect);
	case GRANT_REPOSITORY:
		return name_matches(value, deed->repository);
	default:
		return name_matches(value, deed->ref);
	}
}

static bool weigh_term(const char *term, const struct deed *deed, struct finding *findings)
{
	for (enum grant_part part = GRANT_REQUEST; part < GRANT_PART_COUNT; part++) {
		const char *rest = caveat_value(term, grant_words[part]);

		if (rest && *rest == ' ') {
			findings[part].named = true;
			findings[part].matched |= term_matches(part, rest + 1, deed);
			return true;
		}
	}
	return false;
}

static bool admits(struct finding finding)
{
	return !finding.named || finding.matched;
}

/* A kind of deed that no term speaks of is refused: naming a tool must not leave a push open. */
static bool terms_allow(const char *list, const struct deed *deed)
{
	struct finding found[GRANT_PART_COUNT] = {};
	char item[CAVEAT_ITEM_MAX];

	while (list)
		if (!take_item(&list, item) || !weigh_term(item, deed, found))
			return false;
	if (deed->method && !found[GRANT_REQUEST].matched)
		return false;
	if (deed->tool && (!(found[GRANT_TOOL].named || found[GRANT_EFFECT].named) ||
	                   !admits(found[GRANT_TOOL]) || !admits(found[GRANT_EFFECT])))
		return false;
	if (deed->repository && (!(found[GRANT_REPOSITORY].named || found[GRANT_REF].named) ||
	                         !admits(found[GRANT_REPOSITORY])))
		return false;
	return !deed->ref || found[GRANT_REF].matched;
}

static bool caveat_allows(const char *caveat, const struct deed *deed)
{
	const char *value = strchrnul(caveat, ' ') + 1;

	if (caveat_value(caveat, CAVEAT_SANDBOX))
		return deed->sandbox && !strcmp(value, deed->sandbox);
	if (caveat_value(caveat, CAVEAT_TASK))
		return !strcmp(value, deed->task ?: "");
	if (caveat_value(caveat, CAVEAT_EXPIRES))
		return deed->now_ns / NS_PER_SECOND < caveat_seconds(value);
	if (caveat_value(caveat, CAVEAT_HOST))
		return lists_host(value, deed->host);
	if (caveat_value(caveat, CAVEAT_ONLY))
		return terms_allow(value, deed);
	return caveat_value(caveat, CAVEAT_NONCE);
}

static const char *first_objection(const struct token *token, const struct deed *deed,
                                   bool any_host)
{
	if (token_is_revoked(token))
		return "revoked";
	for (const char *const *caveat = token_caveats(token); *caveat; caveat++)
		if (!caveat_allows(*caveat, deed) &&
		    !(any_host && caveat_value(*caveat, CAVEAT_HOST)))
			return *caveat;
	return NULL;
}

const char *token_objection(const struct token *token, const struct deed *deed)
{
	return first_objection(token, deed, false);
}

const char *token_flaw(const struct token *token, const struct deed *deed)
{
	return first_objection(token, deed, true);
}
