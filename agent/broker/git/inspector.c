/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/git/inspector.h"

#include <string.h>

#include "agent/broker/git/push.h"

static struct git_target target_of(const struct exchange *exchange)
{
	if (!exchange->route->terms->git)
		return (struct git_target){};
	return git_target_of(exchange->method, exchange->path, exchange->query);
}

static bool claims_push(const struct exchange *exchange)
{
	return target_of(exchange).service == GIT_PUSH;
}

/* A granted repository's files are for `requests` to allow. */
static bool claims_rest(const struct exchange *exchange)
{
	struct git_target target = target_of(exchange);

	if (target.service == GIT_FILE)
		return !git_terms_find(exchange->route->terms->git, target.repository);
	return target.service != GIT_NONE;
}

/* With 501, git-lfs stops asking for locks, and a push without large files goes ahead. */
static void refuse_lfs(struct exchange *exchange)
{
	static const char body[] = "{\"message\":\"corpoclaw: Git LFS does not pass the broker\"}";

	exchange_answer(exchange, 501, "git_lfs", "application/vnd.git-lfs+json", body,
	                strlen(body));
}

/* With another type, a front server might read the body as a form that names another method. */
static bool has_type_of(const struct exchange *exchange, enum git_service service)
{
	const char *type = headers_get(exchange->request, "content-type") ?: "";

	if (service == GIT_PUSH)
		return !strcmp(type, "application/x-git-receive-pack-request");
	return service != GIT_FETCH || !strcmp(type, "application/x-git-upload-pack-request");
}

static enum step admit(struct exchange *exchange)
{
	struct git_target target = target_of(exchange);
	struct deed deed = exchange_deed(exchange);
	const char *objection;

	deed.repository = target.repository;
	if (target.service == GIT_LFS)
		refuse_lfs(exchange);
	else if (target.service == GIT_AMBIGUOUS || !has_type_of(exchange, target.service))
		exchange_refuse(
			exchange, 403, "git_protocol",
			"a server could take this for git's, and it is not as git sends it");
	else if (!git_terms_find(exchange->route->terms->git, target.repository))
		exchange_refuse(exchange, 403, "git_repository",
		                "the rule for %s does not list the repository %s under 'git'",
		                exchange->route->name, target.repository);
	else if ((objection = token_objection(exchange->token, &deed)))
		exchange_refuse(exchange, 403, "token_scope", "the token does not allow this: %s",
		                objection);
	else
		return target.service == GIT_PUSH ? push_begin(exchange, &target) : STEP_GO;
	return STEP_DONE;
}

const struct inspector git_push_inspector = {
	.claims = claims_push,
	.request = admit,
	.request_body = push_take_body,
	.end = push_end,
};

const struct inspector git_inspector = { .claims = claims_rest, .request = admit };
