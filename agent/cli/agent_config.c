/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/agent_config.h"

#include "agent/cli/ask.h"
#include "agent/cli/cli.h"
#include "agent/daemon/config.h"
#include "base/json_text.h"
#include "evidence/event_json.h"

static json_t *sink_to_json(const Corpoclaw__SinkSettings *settings)
{
	const Corpoclaw__SinkConfig *config = settings->config;
	json_t *tenants = json_texts(settings->tenants, settings->n_tenants);

	return json_pack("{s:s, s:s, s:s, s:s?, s:b, s:o, s:b, s:s}", "name", config->name, "type",
	                 config->type, "format", config->format, "address",
	                 sink_is_webhook(settings) ? NULL : config->address, "tls", !!config->tls,
	                 "tenants", tenants, "personal", !settings->withhold_personal, "start",
	                 settings->start_now ? "now" : "oldest");
}

int cli_check_config(const char *path, bool json)
{
	_cleanup_(config_free) struct config config = {};
	json_auto_t *sinks = json_array();
	struct error err;

	if (config_load(path, &config, &err) < 0 || tenancy_load(&config.tenancy, &err) < 0)
		return cli_fail_in_file(EXIT_BAD_INPUT, &err);
	for (size_t i = 0; i < config.sinks.count; i++)
		json_array_append_new(sinks, sink_to_json(config.sinks.items[i]));
	if (json)
		cli_print_json(json_pack("{s:b, s:s?, s:O}", "ok", true, "metrics",
		                         config.metrics_address, "sinks", sinks));
	else
		printf("ok, with %zu sink(s)\n", config.sinks.count);
	return EXIT_SUCCESS;
}

int cli_reload_agent(bool json)
{
	Corpoclaw__ReloadRequest reload = CORPOCLAW__RELOAD_REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	const Corpoclaw__Reloaded *reloaded;
	struct error err;
	int r;

	r = cli_ask(CLIENT_NEVER_START, AGENT_REQUEST(RELOAD, .reload = &reload), &reply, &err);
	if (r == -EREMOTE)
		return cli_fail(EXIT_BAD_INPUT, "nothing was changed: %s", err.message);
	if (r < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s", err.message);
	reloaded = reply->reloaded;
	if (json) {
		cli_print_json(message_to_json(&reloaded->base));
		return EXIT_SUCCESS;
	}
	puts(reloaded->n_changes ? "reloaded:" : "reloaded; nothing has changed");
	for (size_t i = 0; i < reloaded->n_changes; i++)
		printf("  %s\n", reloaded->changes[i]);
	for (size_t i = 0; i < reloaded->n_for_new_sandboxes; i++)
		printf("Running sandboxes keep the old '%s'.\n", reloaded->for_new_sandboxes[i]);
	return EXIT_SUCCESS;
}
