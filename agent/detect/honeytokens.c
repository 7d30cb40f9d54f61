/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/detect/honeytokens.h"

#include <openssl/sha.h>

#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/taint.h"

static void add_needles(struct honeytokens *all, const char *value)
{
	size_t known = all->needles.count;

	decoy_list_needles(value, &all->needles);
	while (known < all->needles.count)
		*ARRAY_PUSH(all->owners, known) = all->count - 1;
}

static void make_each(struct honeytokens *all, const struct path_rules *rules, bool are_variables)
{
	for (size_t i = 0; i < rules->count; i++) {
		struct honeytoken *token = ARRAY_PUSH(all->items, all->count);

		token->rule = &rules->rules[i];
		token->is_variable = are_variables;
		(are_variables ? decoy_for_variable : decoy_for_file)(token->rule->path,
		                                                      &token->decoy);
		for (size_t j = 0; j < token->decoy.values.count; j++)
			add_needles(all, token->decoy.values.items[j]);
	}
}

int honeytokens_make(struct supervisor *supervisor, _unused_ struct error *err)
{
	const struct policy_honeytokens *wanted = supervisor->policy->detect.honeytokens;

	if (wanted && !supervisor_is_warm_up(supervisor)) {
		make_each(&supervisor->honeytokens, &wanted->files, false);
		make_each(&supervisor->honeytokens, &wanted->variables, true);
	}
	return 0;
}

const char *const *honeytoken_needles(const struct supervisor *supervisor)
{
	return strings_list(&supervisor->honeytokens.needles);
}

static char *hash_of(const char *value)
{
	unsigned char digest[SHA256_DIGEST_LENGTH];
	char text[2 * sizeof(digest) + 1];

	text_hex(text, SHA256((const unsigned char *)value, strlen(value), digest), sizeof(digest));
	return xasprintf("sha256:%s", text);
}

static void log_value(struct supervisor *supervisor, const struct honeytoken *token,
                      const char *value)
{
	Corpoclaw__CredentialUse use = CORPOCLAW__CREDENTIAL_USE__INIT;
	Corpoclaw__Event event = record_event(&supervisor->info);
	_cleanup_free_ char *hash = hash_of(value);

	use.kind = "honeytoken";
	use.action = "plant";
	use.subject = hash;
	use.detail = message_bytes(token->path ?: token->rule->path);
	event.type_case = CORPOCLAW__EVENT__TYPE_CREDENTIAL;
	event.credential = &use;
	supervisor_log(supervisor, &event);
}

void honeytokens_log(struct supervisor *supervisor)
{
	for (size_t i = 0; i < supervisor->honeytokens.count; i++) {
		const struct honeytoken *token = &supervisor->honeytokens.items[i];

		for (size_t j = 0; token->is_planted && j < token->decoy.values.count; j++)
			log_value(supervisor, token, token->decoy.values.items[j]);
		if (token->is_planted && token->decoy.host)
			log_value(supervisor, token, token->decoy.host);
	}
}

struct finding {
	const char *detector;
	enum response response;
	const struct path_rule *rule; /* or NULL */
	bool of_variable;
	const char *explanation;
	const char *evidence;
	const struct process_info *process; /* or NULL */
};

static void respond(struct supervisor *supervisor, const struct finding *finding)
{
	const char *key =
		finding->of_variable ? "detect.honeytokens.env" : "detect.honeytokens.files";
	Corpoclaw__Detection detection = CORPOCLAW__DETECTION__INIT;
	ProtobufCBinaryData evidence = message_bytes(finding->evidence);
	_cleanup_buffer_ struct buffer raw = {};
	_cleanup_free_ char *rule = NULL;
	Corpoclaw__Process process;

	if (finding->rule)
		policy_describe_path_rule(key, finding->rule, &raw);
	rule = text_escaped(raw.data ?: key);
	if (finding->process) {
		process = process_message(finding->process);
		detection.process = &process;
	}
	detection.detector = (char *)finding->detector;
	detection.rule = rule;
	detection.explanation = message_bytes(finding->explanation);
	detection.evidence = &evidence;
	detection.n_evidence = 1;
	detect_respond(supervisor, finding->response, &detection);
}

/* Once for each, or a workload could fill the log, or ask a person without end. */
static void report_use(struct supervisor *supervisor, struct honeytoken *token, const char *where,
                       const struct process_info *process)
{
	_cleanup_free_ char *explanation = xasprintf("the credential planted in %s was used: %s",
	                                             token->path ?: token->rule->path, where);

	if (token->was_used)
		return;
	token->was_used = true;
	respond(supervisor,
	        &(struct finding){ "honeytoken", supervisor->policy->detect.honeytokens->response,
	                           token->rule, token->is_variable, explanation, where, process });
}

void honeytoken_sighted(struct supervisor *supervisor, size_t needle, const char *host)
{
	const struct honeytokens *all = &supervisor->honeytokens;
	_cleanup_free_ char *where = xasprintf("it is in a request to %s", host);

	if (needle < all->needles.count)
		report_use(supervisor, &all->items[all->owners[needle]], where, NULL);
}

void honeytokens_check_name(struct supervisor *supervisor, const char *name)
{
	const struct honeytokens *all = &supervisor->honeytokens;

	for (size_t i = 0; i < all->count; i++)
		if (all->items[i].decoy.host && strcasestr(name, all->items[i].decoy.host))
			report_use(supervisor, &all->items[i],
			           "the host that only it names was looked up", NULL);
	for (size_t i = 0; i < all->needles.count; i++)
		if (decoy_shows_in(all->needles.items[i], name, strlen(name), true))
			report_use(supervisor, &all->items[all->owners[i]],
			           "it is in a name that was looked up", NULL);
}

void honeytokens_check_exec(struct supervisor *supervisor, const struct exec_report *report)
{
	const char *path = report->data + report->lineage_count * sizeof(struct process_info);
	const struct honeytokens *all = &supervisor->honeytokens;

	for (size_t i = 0; i < all->needles.count; i++) {
		_cleanup_free_ char *where = NULL;

		if (!decoy_shows_in(all->needles.items[i], path + report->path_size,
		                    report->arguments_size, false))
			continue;
		where = xasprintf("it is in the arguments of %.*s", report->path_size, path);
		report_use(supervisor, &all->items[all->owners[i]], where, &report->event.process);
	}
}

void honeytoken_opened(struct supervisor *supervisor, const struct watched_access *access)
{
	_cleanup_buffer_ struct buffer deed = {};
	_cleanup_free_ char *explanation = NULL;

	watched_access_describe(access, &deed);
	explanation = xasprintf("%s, which holds a planted credential", deed.data);
	respond(supervisor,
	        &(struct finding){
			"honeytoken_open", supervisor->policy->detect.honeytokens->on_open,
			watched_rule(&supervisor->watching.watched, WATCH_PLANTED, access->path),
			false, explanation, deed.data, access->process });
}
