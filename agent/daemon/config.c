/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/daemon/config.h"

#include "agent/daemon/config_changes.h"
#include "agent/daemon/daemon.h"
#include "agent/dns/resolver.h"
#include "agent/enclave/settings.h"
#include "agent/identity/settings.h"
#include "agent/metrics/listen.h"
#include "base/alloc.h"
#include "base/file.h"
#include "policy-compiler/node.h"
#include "policy-compiler/values.h"
#include "schemas/supervisor.pb-c.h"

#define CONFIG_FILE_MAX (1u << 20)
#define SPARE_SLOTS_MAX 64
#define PATIENCE_MIN_MS 1000
#define PATIENCE_MAX_MS 600000
#define DRAIN_MAX_MS 60000 /* the next agent waits for this one meanwhile */

static const struct word disk_full_words[] = {
	{ "freeze", CORPOCLAW__DISK_FULL__DISK_FULL_FREEZE },
	{ "kill", CORPOCLAW__DISK_FULL__DISK_FULL_KILL },
	{ "continue", CORPOCLAW__DISK_FULL__DISK_FULL_CONTINUE },
	{},
};

static int parse_count(const char *text, unsigned int least, unsigned int most, unsigned int *out,
                       struct error *err)
{
	unsigned long value = strtoul(text, NULL, 10);

	if (text[strspn(text, DIGITS)] || value < least || value > most)
		return error_set(err, EINVAL, "'%s' is not a whole number from %u to %u", text,
		                 least, most);
	*out = value;
	return 0;
}

static int parse_version(const char *text, const char *known, struct error *err)
{
	return strcmp(text, known) ? error_set(err, EINVAL, "this agent reads version %s, not '%s'",
	                                       known, text)
	                           : 0;
}

static int parse_upstream(const char *text, char **out, struct error *err)
{
	free(*out);
	*out = xstrdup(text);
	return resolver_check_upstream(text, err);
}

static int parse_drain(const char *text, uint64_t *ms, struct error *err)
{
	int r = policy_parse_duration(text, ms, err);

	if (!r && *ms > DRAIN_MAX_MS)
		return error_set(err, EINVAL, "'%s' is more than a minute", text);
	return r;
}

static int parse_patience(const char *text, uint64_t *ms, struct error *err)
{
	int r = policy_parse_duration(text, ms, err);

	if (!r && (*ms < PATIENCE_MIN_MS || *ms > PATIENCE_MAX_MS))
		return error_set(err, EINVAL, "'%s' is not from a second to ten minutes", text);
	return r;
}

static int parse_tenant(const char *text, char **out, struct error *err)
{
	*out = xstrdup(text);
	return admission_check_label("tenant", text, LABEL_MAX, err);
}

static void read_pool(struct draft *draft, const struct node *node, struct config *out)
{
	const struct node *memory = NULL, *grace = NULL;

	NODE_FIELDS(draft, node, "'pool'", { "memory", &memory }, { "grace", &grace });
	if (memory)
		NODE_PARSE(draft, memory, "'memory'", policy_parse_size, &out->pool_bytes);
	if (grace)
		NODE_PARSE(draft, grace, "'grace'", policy_parse_duration, &out->pool_grace_ms);
}

static void read_vm(struct draft *draft, const struct node *node, struct config *out)
{
	const struct node *kernel = NULL, *patience = NULL;

	NODE_FIELDS(draft, node, "'vm'", { "kernel", &kernel }, { "boot_patience", &patience });
	if (kernel)
		NODE_PARSE(draft, kernel, "'kernel'", policy_parse_absolute_path, &out->vm_kernel);
	if (patience)
		NODE_PARSE(draft, patience, "'boot_patience'", parse_patience,
		           &out->boot_patience_ms);
}

static void read_approvals(struct draft *draft, const struct node *node, struct config *out)
{
	const struct node *group = NULL;

	NODE_FIELDS(draft, node, "'approvals'", { "group", &group });
	if (group)
		out->approvers = xstrdup(node_text(draft, group, "'group'"));
}

static uint64_t host_memory(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

static void read_settings(struct draft *draft, const struct node *root, struct config *out)
{
	const struct node *version = NULL, *dns = NULL, *group = NULL, *idle = NULL, *spares = NULL,
			  *per_user = NULL, *disk_full = NULL, *name = NULL, *log = NULL,
			  *sinks = NULL, *drain = NULL, *retention = NULL, *tenant = NULL,
			  *max_lag = NULL, *metrics = NULL, *listen = NULL;
	const struct node *patience = NULL, *fleet = NULL, *pool = NULL, *vm = NULL,
			  *approvals = NULL;
	const struct node *ceiling = NULL, *tenants = NULL, *pods = NULL, *secrets = NULL;
	const struct node *gpus = NULL, *identity = NULL, *tokens = NULL, *enclave = NULL;

	NODE_FIELDS(
		draft, root, "the agent's configuration", { "version", &version },
		{ "sensor_patience", &patience }, { "dns", &dns }, { "group", &group },
		{ "idle", &idle }, { "spare_slots", &spares }, { "sandboxes_per_user", &per_user },
		{ "on_disk_full", &disk_full }, { "node", &name }, { "log", &log },
		{ "sinks", &sinks }, { "sink_drain", &drain }, { "retention", &retention },
		{ "default_tenant", &tenant }, { "sink_max_lag", &max_lag },
		{ "metrics", &metrics }, { "approvals", &approvals }, { "fleet", &fleet },
		{ "pool", &pool }, { "vm", &vm }, { "ceiling", &ceiling }, { "tenants", &tenants },
		{ "pods", &pods }, { "identity", &identity }, { "gpus", &gpus },
		{ "tokens", &tokens }, { "secrets", &secrets }, { "enclave", &enclave });
	out->on_disk_full = node_word(draft, disk_full, "'on_disk_full'", disk_full_words,
	                              CORPOCLAW__DISK_FULL__DISK_FULL_FREEZE);
	if (version)
		NODE_PARSE(draft, version, "'version'", parse_version, "1");
	else
		draft_fail(draft, &root->place,
		           "'version' is missing; start the file with `version: 1`");
	if (dns)
		NODE_PARSE(draft, dns, "'dns'", parse_upstream, &out->dns);
	log_config_read(draft, name, log, &out->log);
	retention_config_read(draft, retention, &out->retention);
	if (tenant)
		NODE_PARSE(draft, tenant, "'default_tenant'", parse_tenant, &out->default_tenant);
	sink_list_read(draft, sinks, &out->sinks);
	fleet_config_read(draft, fleet, &out->sinks, &out->fleet);
	if (drain)
		NODE_PARSE(draft, drain, "'sink_drain'", parse_drain, &out->drain_ms);
	if (patience)
		NODE_PARSE(draft, patience, "'sensor_patience'", parse_patience,
		           &out->sensor_patience_ms);
	if (max_lag)
		NODE_PARSE(draft, max_lag, "'sink_max_lag'", policy_parse_duration,
		           &out->max_lag_ms);
	NODE_FIELDS(draft, metrics, "'metrics'", { "listen", &listen });
	if (listen)
		NODE_PARSE(draft, listen, "'listen'", metrics_parse_address, &out->metrics_address);
	read_pool(draft, pool, out);
	read_vm(draft, vm, out);
	gpu_settings_read(draft, gpus, &out->gpus);
	out->identity = identity_settings_read(draft, identity);
	token_config_read(draft, tokens, &out->tokens);
	read_approvals(draft, approvals, out);
	tenancy_read(draft, ceiling, tenants, &out->tenancy);
	secret_sources_read(draft, secrets, enclave ? KEEPER_HOST_WITH_ENCLAVE : KEEPER_HOST,
	                    &out->secrets);
	enclave_link_read(draft, enclave, &out->secrets);
	pods_config_read(draft, pods, &out->tenancy, &out->pods);
	if (group)
		out->group = xstrdup(node_text(draft, group, "'group'"));
	if (idle)
		NODE_PARSE(draft, idle, "'idle'", policy_parse_duration, &out->idle_ms);
	if (spares)
		NODE_PARSE(draft, spares, "'spare_slots'", parse_count, 0, SPARE_SLOTS_MAX,
		           &out->spare_slots);
	if (per_user)
		NODE_PARSE(draft, per_user, "'sandboxes_per_user'", parse_count, 0, SANDBOX_SLOTS,
		           &out->sandboxes_per_user);
}

int config_parse(const char *path, struct buffer *text, struct config *out, struct error *err)
{
	_cleanup_(draft_free) struct draft draft;
	const struct node *root;

	*out = (struct config){ .log = LOG_CONFIG_DEFAULTS,
		                .retention = RETENTION_CONFIG_DEFAULTS,
		                .idle_ms = 30000,
		                .drain_ms = 10000,
		                .sensor_patience_ms = 10000,
		                .boot_patience_ms = 30000,
		                .max_lag_ms = 300000,
		                .pool_bytes = host_memory() / 4,
		                .pool_grace_ms = 60000,
		                .spare_slots = 2,
		                .sandboxes_per_user = 256 };
	out->digest = hash_of_bytes(text->data ?: "", text->size);
	draft_init(&draft, err);
	root = text->size ? document_parse(&draft, path, text) : NULL;
	if (root)
		read_settings(&draft, root, out);
	else
		out->identity = identity_settings_read(&draft, NULL);
	if (root && !draft.failed)
		config_list_settings(root, &out->settings);
	return draft.failed ? -EINVAL : 0;
}

/* The agent leaves its working folder, and reads the file again later. */
static char *choose_file(const char *given)
{
	const char *path = given ?: getenv("CORPOCLAW_CONFIG");
	_cleanup_free_ char *folder = get_current_dir_name();

	if (!path || !*path)
		return NULL;
	return *path == '/' || !folder ? xstrdup(path) : xasprintf("%s/%s", folder, path);
}

int config_load(const char *given, struct config *out, struct error *err)
{
	_cleanup_free_ char *path = choose_file(given);
	const char *file = path ?: CONFIG_DEFAULT_PATH, *dns = getenv("CORPOCLAW_DNS");
	_cleanup_buffer_ struct buffer text = {};
	int r = file_read(AT_FDCWD, file, CONFIG_FILE_MAX, &text);

	if (r < 0 && (path || r != -ENOENT))
		return error_errno(err, r, "cannot read %s", file);
	r = config_parse(file, &text, out, err);
	out->path = TAKE_PTR(path);
	if (!r && dns && *dns && parse_upstream(dns, &out->dns, err) < 0)
		return error_wrap(err, EINVAL, "CORPOCLAW_DNS");
	return r;
}

void config_free(struct config *config)
{
	free(TAKE_PTR(config->dns));
	free(TAKE_PTR(config->group));
	free(TAKE_PTR(config->approvers));
	free(TAKE_PTR(config->path));
	free(TAKE_PTR(config->vm_kernel));
	free(TAKE_PTR(config->default_tenant));
	log_config_free(&config->log);
	free(TAKE_PTR(config->metrics_address));
	strings_free(&config->settings);
	fleet_config_free(&config->fleet);
	sink_list_free(&config->sinks);
	secret_sources_free(&config->secrets);
	gpu_settings_free(&config->gpus);
	pods_config_free(&config->pods);
	message_free(TAKE_PTR(config->identity));
	token_config_free(&config->tokens);
	tenancy_free(&config->tenancy);
}
