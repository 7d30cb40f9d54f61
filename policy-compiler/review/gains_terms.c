/* SPDX-License-Identifier: Apache-2.0 */
/* A broker's terms gain whatever their meet with the base's takes from them. */
#include "base/alloc.h"
#include "policy-compiler/git_terms.h"
#include "policy-compiler/review/gains.h"
#include "policy-compiler/ssh.h"
#include "policy-compiler/tools.h"

struct site {
	const struct egress_rule *rule;
	struct arena *arena;
	struct remarks *out;
};

#define GAIN(site, format, ...)                                                                  \
	remarks_add((site)->out, "broker", &(site)->rule->place, format " at %s", ##__VA_ARGS__, \
	            (site)->rule->name)

static void gains_in_identity(const struct site *site, const Terms__Terms *own,
                              const Terms__Terms *base)
{
	if (own->credential && terms_compare(own->credential, base->credential)) {
		_cleanup_free_ char *secret =
			words_for_secret(own->credential->secret, own->credential->from_file);

		GAIN(site, "use %s, in the header %s,", secret, own->credential->header);
	}
	if (strcmp(own->ca_file, base->ca_file) != 0)
		GAIN(site, "talk to a server that %s vouch for",
		     *own->ca_file ? "the roots in 'ca_file'" : "the public roots");
	if (own->svid && !base->svid)
		GAIN(site, "show its SVID");
	if (own->mcp && own->mcp->program &&
	    (!base->mcp || terms_compare(own->mcp->program, base->mcp->program)))
		GAIN(site, "have the tool server %s started under the policy %s",
		     own->mcp->program->command[0], own->mcp->program->policy);
}

static void gains_in_ssh(const struct site *site, const Terms__Ssh *own, const Terms__Ssh *base)
{
	_cleanup_free_ char *secret = words_for_secret(own->secret, own->from_file);
	Terms__Ssh *both = NULL;

	if (!meet_ssh(own, base, site->arena, &both) || terms_compare(both, own))
		GAIN(site, "log in with %s, %s", secret,
		     base ? "as other users or to other host keys," : "over SSH,");
}

static bool is_among(char *const *patterns, size_t count, const char *pattern,
                     bool (*covers)(const char *, const char *))
{
	for (size_t i = 0; i < count; i++)
		if (covers(patterns[i], pattern))
			return true;
	return false;
}

static void gains_in_requests(const struct site *site, const Terms__Terms *own,
                              const Terms__Terms *base)
{
	if (terms_take_any_request(own) && !terms_take_any_request(base))
		GAIN(site, "make any request");
	for (size_t i = 0; !terms_take_any_request(base) && i < own->n_requests; i++)
		if (!is_among(base->requests, base->n_requests, own->requests[i],
		              request_pattern_covers))
			GAIN(site, "request %s", own->requests[i]);
	for (size_t i = 0; i < base->n_approve; i++)
		if (!is_among(own->approve, own->n_approve, base->approve[i],
		              request_pattern_covers))
			GAIN(site, "request %s without approval", base->approve[i]);
	for (size_t i = 0; i < own->n_anonymous; i++)
		if (!is_among(base->anonymous, base->n_anonymous, own->anonymous[i],
		              request_pattern_covers))
			GAIN(site, "request %s without a token", own->anonymous[i]);
	if (base->rate && terms_compare(meet_rates(site->arena, own->rate, base->rate), own->rate))
		GAIN(site, "make more than %u requests in %s", base->rate->count,
		     amount_of_time(base->rate->period_ms).text);
	if (base->upload_bytes && (!own->upload_bytes || own->upload_bytes > base->upload_bytes))
		GAIN(site, "upload more than %s", amount_of_bytes(base->upload_bytes).text);
}

static void gains_in_repository(const struct site *site, const char *name,
                                const Terms__Repository *own, const Terms__Repository *base)
{
	static const Terms__Repository none = TERMS__REPOSITORY__INIT;

	if (!base)
		GAIN(site, "fetch %s", name);
	base = base ?: &none;
	for (size_t i = 0; i < own->n_refs; i++)
		if (!is_among(base->refs, base->n_refs, own->refs[i], git_pattern_covers))
			GAIN(site, "push to %s of %s", own->refs[i], name);
	for (size_t i = 0; own->n_refs && i < base->n_marked; i++)
		if (!is_among(own->marked, own->n_marked, base->marked[i], git_pattern_covers))
			GAIN(site, "push to %s of %s without approval, where it may push,",
			     base->marked[i], name);
	for (size_t i = 0; i < own->n_options; i++)
		if (!is_among(base->options, base->n_options, own->options[i], git_pattern_covers))
			GAIN(site, "give %s the push option %s", name, own->options[i]);
}

/* A repository's terms change only at the names that either side lists. */
static void gains_in_git(const struct site *site, const Terms__Git *own, const Terms__Git *base)
{
	for (size_t i = 0; i < own->n_repositories; i++) {
		const Terms__Repository *entry = own->repositories[i];

		gains_in_repository(site, entry->name, entry,
		                    base ? git_terms_find(base, entry->name) : NULL);
	}
	for (size_t i = 0; base && i < base->n_repositories; i++) {
		const Terms__Repository *entry = base->repositories[i],
					*wider = git_terms_find(own, entry->name);

		if (wider && strcmp(wider->name, entry->name) != 0)
			gains_in_repository(site, entry->name, wider, entry);
	}
}

static bool words_within(char *const *some, size_t count, char *const *all, size_t all_count)
{
	for (size_t i = 0; i < count; i++)
		if (!words_have(all, all_count, some[i]))
			return false;
	return true;
}

static bool keeps_rate(const Terms__Tool *tool, const Terms__ToolRate *rate)
{
	for (size_t i = 0; i < tool->n_rates; i++)
		if (tool->rates[i]->count <= rate->count &&
		    tool->rates[i]->period_ms >= rate->period_ms)
			return true;
	return false;
}

static void gains_in_tool(const struct site *site, const Terms__Tool *own, const Terms__Tool *base)
{
	bool faster = false;

	if (!base)
		return GAIN(site, "call the tool %s (%s)", own->name,
		            tool_effect_name(own->effect));
	for (size_t i = 0; i < base->n_rates; i++)
		faster |= !keeps_rate(own, base->rates[i]);

	const struct {
		bool gained;
		const char *how;
	} ways[] = {
		{ !words_within(own->pins, own->n_pins, base->pins, base->n_pins),
		  "under another definition" },
		{ own->effect < base->effect, "with a token that allows milder effects" },
		{ !words_within(base->schemas, base->n_schemas, own->schemas, own->n_schemas),
		  "with other arguments" },
		{ faster, "more often" },
		{ base->approve && !own->approve, "without approval" },
		{ own->max_result > base->max_result, "for larger results" },
		{ !words_within(base->redact, base->n_redact, own->redact, own->n_redact),
		  "with less redacted" },
		{ (base->needs_key && !own->needs_key) || (base->once && !own->once),
		  "twice to the same end" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++)
		if (ways[i].gained)
			GAIN(site, "call the tool %s %s", own->name, ways[i].how);
}

static void gains_in_tools(const struct site *site, const Terms__ToolServer *own,
                           const Terms__ToolServer *base)
{
	static const Terms__ToolServer none = TERMS__TOOL_SERVER__INIT;

	if (!base || strcmp(base->path, own->path) != 0)
		base = &none;
	for (size_t i = 0; i < own->n_tools; i++)
		gains_in_tool(site, own->tools[i], tools_find(base, own->tools[i]->name));
	for (size_t i = 0; i < own->n_methods; i++)
		if (!words_have(base->methods, base->n_methods, own->methods[i]))
			GAIN(site, "use MCP's %s", own->methods[i]);
	if (own->instructions && !base->instructions)
		GAIN(site, "be given the tool server's instructions");
	if (!words_within(base->redact, base->n_redact, own->redact, own->n_redact))
		GAIN(site, "get results with less redacted");
}

void gains_in_terms(const struct egress_rule *rule, const Terms__Terms *base, struct remarks *out)
{
	static const Terms__Terms unchecked = TERMS__TERMS__INIT;
	_cleanup_(arena_free) struct arena arena = {};
	const struct site site = { rule, &arena, out };
	const Terms__Terms *own = rule->broker;

	base = base ?: &unchecked;
	if (own->ssh)
		return gains_in_ssh(&site, own->ssh, base->ssh);
	gains_in_identity(&site, own, base);
	if (base->credential && !own->credential)
		GAIN(&site, "make requests without its token");
	gains_in_requests(&site, own, base);
	if (own->n_requests && ((base->git && !own->git) || (base->mcp && !own->mcp)))
		GAIN(&site, "have 'requests' carry what git's or MCP's terms would check");
	if (terms_take_any_request(base))
		return;
	if (own->git)
		gains_in_git(&site, own->git, base->git);
	if (own->mcp)
		gains_in_tools(&site, own->mcp, base->mcp);
}
