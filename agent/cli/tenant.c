/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw tenant`: what a configuration gives a pod or a user. It asks no agent and no cluster.
 */
#include "agent/cli/commands.h"
#include "agent/cli/policy.h"
#include "agent/loader/policy_input.h"
#include "agent/paths/paths.h"
#include "agent/sandbox/bounds.h"
#include "agent/tenant/rights.h"
#include "agent/tenant/users.h"
#include "base/alloc.h"
#include "base/message.h"
#include "base/text.h"

static const struct option options[] = {
	{ "config", required_argument, NULL, 'c' },
	{ "user", required_argument, NULL, 'u' },
	{ "policy", required_argument, NULL, 'p' },
	{ "namespace", required_argument, NULL, 'n' },
	{ "namespace-label", required_argument, NULL, 'N' },
	{ "pod", required_argument, NULL, 'P' },
	{ "label", required_argument, NULL, 'l' },
	{ "annotation", required_argument, NULL, 'a' },
	{ "runtime-class", required_argument, NULL, 'r' },
	{ "json", no_argument, NULL, 'j' },
	{},
};

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw tenant (--user NAME | --namespace NAME) [OPTION]...\n\n"
		 "Says which tenant and policies the agent's configuration gives a user, or a pod\n"
		 "as described here. Exits with 1 when either would be refused.\n\n"
		 "  --user NAME            an account of this host\n"
		 "  --policy FILE          the policy of that user's run\n"
		 "  --namespace NAME       the pod's namespace\n"
		 "  --namespace-label K=V  a label of that namespace; may be repeated\n"
		 "  --pod NAME             the pod's name\n"
		 "  --label K=V            a label of the pod; may be repeated\n"
		 "  --annotation K=V       an annotation of the pod; may be repeated\n"
		 "  --runtime-class NAME   the pod's handler in the runtime\n"
		 "  --config FILE          default: the agent's\n"
		 "  --json                 print one JSON object\n",
	.options = options,
};

struct question {
	const char *config, *user, *policy;
	Corpoclaw__PodFacts *pod;
	bool about_pod;
	bool json;
};

static void add_label(Corpoclaw__Label ***labels, size_t *count, const char *text)
{
	_cleanup_free_ char *key = xstrndup(text, strcspn(text, "="));
	Corpoclaw__Label label = CORPOCLAW__LABEL__INIT;

	if (!*key || !strchr(text, '='))
		exit(cli_fail(EXIT_BAD_INPUT, "write '%s' as KEY=VALUE", text));
	label.key = key;
	label.value = strchr(text, '=') + 1;
	*ARRAY_PUSH(*labels, *count) = message_copy(&label.base);
}

static void take_option(struct question *question, int option)
{
	Corpoclaw__PodFacts *pod = question->pod;

	question->about_pod |= !strchr("cupj", option);
	if (option == 'c')
		question->config = optarg;
	else if (option == 'u')
		question->user = optarg;
	else if (option == 'p')
		question->policy = optarg;
	else if (option == 'n')
		pod->pod_namespace = optarg;
	else if (option == 'N')
		add_label(&pod->namespace_labels, &pod->n_namespace_labels, optarg);
	else if (option == 'P')
		pod->name = optarg;
	else if (option == 'l')
		add_label(&pod->labels, &pod->n_labels, optarg);
	else if (option == 'a')
		add_label(&pod->annotations, &pod->n_annotations, optarg);
	else if (option == 'r')
		pod->runtime_class = optarg;
	else
		question->json = true;
}

static void put_text(json_t *answer, const char *key, const char *text)
{
	json_object_set_new(answer, key, policy_json_text(text));
}

/* False for a bundle's policy, which only the running agent has. */
static bool put_reference(json_t *answer, const char *key, const struct policy_reference *reference)
{
	put_text(answer, key, reference ? reference->text : NULL);
	return !reference || reference->input;
}

static int put_effective(json_t *answer, const Corpoclaw__PolicyInput *input,
                         const struct rights *rights, struct error *err)
{
	_cleanup_(policy_freep) struct policy *policy = NULL;
	int r = bounds_compile(paths_profile_dir(), input, rights->bounds, rights->bound_count,
	                       &policy, err);

	if (r < 0)
		return r;
	put_text(answer, "digest", policy->digest_text);
	json_object_set_new(answer, "cuts", policy_cuts_json(policy));
	return 0;
}

static int answer_user(const struct config *config, const struct peer *user,
                       const Corpoclaw__PolicyInput *input, json_t *answer, struct error *err)
{
	_cleanup_(rights_free) struct rights rights = {};
	const struct tenant *entry;
	const char *tenant;
	bool at_hand;
	int r = tenant_of_user(config, user, "", &tenant, err);

	if (r < 0)
		return r;
	entry = tenancy_find(&config->tenancy, tenant);
	put_text(answer, "tenant", tenant);
	at_hand = put_reference(answer, "tenant_policy", entry ? entry->policy : NULL);
	at_hand &= put_reference(answer, "ceiling", config->tenancy.ceiling);
	if (!at_hand || !*input->path)
		return 0;
	return rights_of_tenant(config, NULL, tenant, &rights, err)
	               ?: put_effective(answer, input, &rights, err);
}

static int answer_pod(const struct config *config, const Corpoclaw__PodFacts *pod, json_t *answer,
                      struct error *err)
{
	_cleanup_(rights_free) struct rights rights = {};
	struct selection selection;
	bool at_hand;

	tenant_select(config, pod, &selection);
	put_text(answer, "rule", selection.rule ? selection.rule->place : NULL);
	if (selection.outcome == SELECTION_REFUSED)
		return error_set(err, EPERM, "%s", selection.reason.message);
	if (selection.outcome == SELECTION_NOT_GOVERNED) {
		put_text(answer, "outcome", "not governed");
		return 0;
	}
	put_text(answer, "tenant", selection.tenant);
	at_hand = put_reference(answer, "rule_policy", selection.rule_policy);
	at_hand &= put_reference(answer, "tenant_policy", selection.tenant_policy);
	at_hand &= put_reference(answer, "ceiling", config->tenancy.ceiling);
	if (!at_hand)
		return 0;
	return rights_of_pod(config, NULL, &selection, pod, &rights, err)
	               ?: put_effective(answer, rights.policy, &rights, err);
}

static void print_answer(json_t *answer)
{
	const char *key;
	json_t *value, *cut;
	size_t at;

	json_object_foreach(answer, key, value) {
		_cleanup_free_ char *text = text_escaped(json_string_value(value) ?: "");

		if (*text)
			printf("%-14s %s\n", key, text);
		json_array_foreach(value, at, cut)
			printf("%-14s %s\n", "cut by", json_string_value(cut));
	}
}

static json_t *empty_answer(void)
{
	return json_pack("{s:s, s:n, s:n, s:n, s:n, s:n, s:n, s:n, s:[]}", "outcome", "governed",
	                 "reason", "rule", "tenant", "rule_policy", "tenant_policy", "ceiling",
	                 "digest", "cuts");
}

int command_tenant(int argc, char **argv)
{
	static Corpoclaw__PolicyInput input = CORPOCLAW__POLICY_INPUT__INIT;
	static Corpoclaw__PodFacts pod = CORPOCLAW__POD_FACTS__INIT;
	_cleanup_(policy_freep) struct policy *asked = NULL;
	_cleanup_(config_free) struct config config = {};
	_cleanup_(peer_free) struct peer user = {};
	struct question question = { .pod = &pod };
	json_auto_t *answer = empty_answer();
	struct error err;
	int r;

	while ((r = cli_next_option(&parser, argc, argv)) != -1)
		take_option(&question, r);
	if (optind < argc ||
	    (question.user ? question.about_pod : !*pod.pod_namespace || question.policy))
		return cli_fail(
			EXIT_BAD_INPUT,
			"ask about either a --user and a --policy, or a pod in a --namespace");
	if (question.user && peer_of_account(question.user, &user) < 0)
		return cli_fail(EXIT_BAD_INPUT, "this host has no account '%s'", question.user);
	input.path = (char *)(question.policy ?: "");
	if (config_load(question.config, &config, &err) < 0 ||
	    tenancy_load(&config.tenancy, &err) < 0 ||
	    (question.policy && policy_input_gather(&input, &asked, &err) < 0))
		return cli_fail_in_file(EXIT_BAD_INPUT, &err);

	pod.from_cluster = pod.namespace_known = true;
	r = question.user ? answer_user(&config, &user, &input, answer, &err)
	                  : answer_pod(&config, &pod, answer, &err);
	if (r < 0) {
		put_text(answer, "outcome", "refused");
		put_text(answer, "reason", err.message);
	}
	if (question.json)
		cli_print_json(json_incref(answer));
	else
		print_answer(answer);
	return r < 0 ? EXIT_CHECK_FAILED : EXIT_SUCCESS;
}
