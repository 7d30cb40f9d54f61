/* SPDX-License-Identifier: Apache-2.0 */
#include <ctype.h>
#include <string.h>

#include "policy-compiler/git_terms.h"
#include "policy-compiler/node.h"
#include "policy-compiler/ssh.h"
#include "policy-compiler/terms.h"
#include "policy-compiler/tools.h"
#include "policy-compiler/values.h"

#define RATE_COUNT_MAX 1000000
#define RATE_PERIOD_MAX_MS (UINT64_C(24) * 3600 * 1000)

char *node_host_file(struct draft *draft, const struct node *node, const char *what)
{
	const char *path = node ? node_path(draft, node, what) : "";

	/* Under a bound it would be another file for each user, and still compare as the same. */
	if (*path == '~')
		draft_fail(draft, &node->place,
		           "%s needs a full path, starting with '/': '~' is not expanded here, so "
		           "write the home folder out",
		           what);
	else if (node && *path != '/')
		draft_fail(draft, &node->place, "%s needs a full path, starting with '/'", what);
	return (char *)path;
}

char *node_secret_name(struct draft *draft, const struct node *node, const char *what)
{
	char *name = node_lower_case(draft, node, what);

	if (name[strspn(name, LOWER_CASE DIGITS "-_.")] || strlen(name) > SECRET_NAME_MAX)
		draft_fail(draft, &node->place,
		           "'%.80s' is not a secret's name; use up to %d letters, digits, '-', '_' "
		           "and '.'",
		           name, SECRET_NAME_MAX);
	return name;
}

char *node_header_name(struct draft *draft, const struct node *node, const char *what)
{
	static const char *const framing[] = {
		"host", "content-length", "transfer-encoding", "connection",
		"te",   "trailer",        "upgrade",           "expect",
	};
	char *header = node_lower_case(draft, node, what);

	if (header[strspn(header, LOWER_CASE DIGITS "-_")])
		draft_fail(draft, &node->place,
		           "'%.80s' is not a header's name; write one like x-api-key", header);
	for (size_t i = 0; i < ARRAY_SIZE(framing); i++)
		if (!strcmp(header, framing[i]))
			draft_fail(draft, &node->place,
			           "'%s' routes or frames a request, and cannot carry a secret",
			           header);
	return header;
}

struct requests node_requests(struct draft *draft, const struct node *node, const char *what)
{
	struct node_list list = node_list(draft, node);
	struct requests read = { arena_alloc(&draft->scratch, list.count * sizeof(char *)), 0 };

	if (node && !list.count)
		draft_fail(draft, &node->place, "%s is empty; list some, or leave it out", what);
	if (list.count > REQUESTS_MAX)
		draft_fail(draft, &node->place, "%s lists too many: the limit is %d", what,
		           REQUESTS_MAX);
	for (size_t i = 0; i < list.count && !draft->failed; i++) {
		_cleanup_buffer_ struct buffer request = {};

		if (NODE_PARSE(draft, list.items[i], what, policy_parse_request, &request))
			read.items[read.count++] = arena_string(draft->kept, request.data);
	}
	return requests_either(draft->kept, read, (struct requests){});
}

static int parse_rate(const char *text, Terms__Rate *rate, struct error *err)
{
	const char *period = text + strspn(text, DIGITS);
	unsigned long count = strtoul(text, NULL, 10);
	char duration[32];

	period += strspn(period, " ");
	if (*period == '/' && strlen(period) < sizeof(duration)) {
		period += 1 + strspn(period + 1, " ");
		snprintf(duration, sizeof(duration), "%s%s",
		         isalpha((unsigned char)*period) ? "1" : "", period);
		rate->count = count;
		if (policy_parse_duration(duration, &rate->period_ms, NULL) == 0 && count &&
		    count <= RATE_COUNT_MAX && rate->period_ms <= RATE_PERIOD_MAX_MS)
			return 0;
	}
	return error_set(err, EINVAL,
	                 "'%.80s' is not a rate; write 1 to %d in a period of up to a day, as in "
	                 "60/m or 5/10s",
	                 text, RATE_COUNT_MAX);
}

Terms__Rate *node_rate(struct draft *draft, const struct node *node, const char *what)
{
	Terms__Rate *rate = node ? TERMS_NEW(draft->kept, Terms__Rate, TERMS__RATE) : NULL;

	return rate && NODE_PARSE(draft, node, what, parse_rate, rate) ? rate : NULL;
}

static Terms__Credential *read_credential(struct draft *draft, const struct node *node, bool git)
{
	static const struct word schemes[] = { { "plain", TERMS__SCHEME__SCHEME_PLAIN },
		                               { "bearer", TERMS__SCHEME__SCHEME_BEARER },
		                               { "basic", TERMS__SCHEME__SCHEME_BASIC },
		                               {} };
	const struct node *env = NULL, *header = NULL, *from_file = NULL, *secret = NULL;
	const struct node *scheme = NULL, *user = NULL;
	Terms__Credential *out = TERMS_NEW(draft->kept, Terms__Credential, TERMS__CREDENTIAL);
	Terms__Scheme usual = TERMS__SCHEME__SCHEME_PLAIN;

	NODE_FIELDS(draft, node, "'credential'", { "env", &env }, { "header", &header },
	            { "from_file", &from_file }, { "secret", &secret }, { "scheme", &scheme },
	            { "user", &user });
	if (!env || !from_file == !secret) {
		draft_fail(draft, &node->place,
		           "'credential' needs 'env', and either 'from_file' or 'secret'");
		return NULL;
	}
	out->env = (char *)node_variable_name(draft, env);
	out->header = header ? node_header_name(draft, header, "'header'") : "authorization";
	out->from_file = node_host_file(draft, from_file, "'from_file'");
	out->secret = node_secret_name(draft, secret, "'secret'");
	if (git && header && strcmp(out->header, "authorization") != 0)
		draft_fail(draft, &header->place,
		           "git sends its credential in 'authorization' alone");
	if (!strcmp(out->header, "authorization"))
		usual = git || user ? TERMS__SCHEME__SCHEME_BASIC : TERMS__SCHEME__SCHEME_BEARER;
	out->scheme = node_word(draft, scheme, "'scheme'", schemes, usual);
	if (out->scheme == TERMS__SCHEME__SCHEME_BASIC)
		out->user = "x-access-token";
	if (user)
		out->user = arena_string(draft->kept, node_text(draft, user, "'user'"));
	if (user && out->scheme != TERMS__SCHEME__SCHEME_BASIC)
		draft_fail(draft, &user->place, "'user' belongs to 'scheme: basic'; remove it");
	if (user && strchr(out->user, ':'))
		draft_fail(draft, &user->place, "a user's name cannot hold ':'");
	return out;
}

static void read_anonymous(struct draft *draft, const struct node *node, Terms__Terms *terms)
{
	struct requests list = node_requests(draft, node, "'anonymous'");

	terms->anonymous = list.items;
	terms->n_anonymous = list.count;
	if (node && (!terms->credential || terms->svid || terms_have_inspector(terms)))
		draft_fail(draft, &node->place,
		           "'anonymous' needs a 'credential', and no 'git', 'mcp' or 'svid'");
	for (size_t i = 0; node && i < list.count; i++)
		if (!request_pattern_only_reads(list.items[i]))
			draft_fail(draft, &node->place, "'anonymous' takes only GET and HEAD");
}

const Terms__Terms *draft_read_broker(struct draft *draft, const struct node *node)
{
	const struct node *credential = NULL, *requests = NULL, *approve = NULL, *ca_file = NULL;
	const struct node *rate = NULL, *upload = NULL, *svid = NULL, *git = NULL, *mcp = NULL;
	Terms__Terms *terms = TERMS_NEW(draft->kept, Terms__Terms, TERMS__TERMS);
	const struct node *ssh = NULL, *anonymous = NULL;
	struct requests list;

	NODE_FIELDS(draft, node, "'broker'", { "credential", &credential },
	            { "requests", &requests }, { "approve", &approve }, { "ca_file", &ca_file },
	            { "rate", &rate }, { "upload", &upload }, { "svid", &svid }, { "git", &git },
	            { "mcp", &mcp }, { "ssh", &ssh }, { "anonymous", &anonymous });
	if (ssh && node->count > 1)
		draft_fail(draft, &ssh->place,
		           "'ssh' stands alone in its 'broker'; give HTTPS a rule of its own");
	if (ssh)
		terms->ssh = draft_read_ssh(draft, ssh);
	/* The parts come first, as the credential's defaults depend on them. */
	terms->git = draft_read_git(draft, git);
	if (credential)
		terms->credential = read_credential(draft, credential, terms->git);
	list = node_requests(draft, requests, "'requests'");
	terms->requests = list.items;
	terms->n_requests = list.count;
	list = node_requests(draft, approve, "'approve'");
	terms->approve = list.items;
	terms->n_approve = list.count;
	terms->ca_file = node_host_file(draft, ca_file, "'ca_file'");
	terms->rate = node_rate(draft, rate, "'rate'");
	if (upload)
		NODE_PARSE(draft, upload, "'upload'", policy_parse_budget, &terms->upload_bytes);
	terms->svid = node_bool(draft, svid, "'svid'", false);
	draft_read_tools(draft, mcp, requests, terms);
	read_anonymous(draft, anonymous, terms);
	return terms;
}
