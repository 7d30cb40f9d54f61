/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/keys/config.h"

#include <sys/stat.h>

#include "agent/attest/judging.h"
#include "agent/daemon/daemon.h"
#include "agent/paths/trust.h"
#include "attestation/judge.h"
#include "attestation/platform.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/message.h"
#include "keys/address.h"
#include "keys/protocol.h"
#include "policy-compiler/node.h"
#include "policy-compiler/reference.h"
#include "policy-compiler/values.h"

#define CONFIG_SIZE_MAX (1U << 20)
#define LIFETIME_MAX_MS 3600000
#define VERIFIER_WORDS_MAX 64
#define RATE_MAX 60000

int key_config_check_trust(const char *path, struct error *err)
{
	_cleanup_free_ char *here = *path == '/' ? NULL : get_current_dir_name();
	_cleanup_free_ char *whole = here ? xasprintf("%s/%s", here, path) : NULL;

	return path_check_trust(whole ?: path, geteuid(), err);
}

int key_config_open_secret(const char *path, struct error *err)
{
	_cleanup_close_ int fd = -1;
	struct stat status;
	int r = key_config_check_trust(path, err);

	if (r < 0)
		return r;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_errno(err, errno, "cannot read %s", path);
	if (!S_ISREG(status.st_mode) || !status.st_size || status.st_size > KBS_RESOURCE_MAX)
		return error_set(err, EINVAL, "%s is not a file of 1 byte to 1 MiB", path);
	if (status.st_mode & S_IRWXO)
		return error_set(err, EPERM, "%s is open to every user: chmod o= %s", path, path);
	return TAKE_FD(fd);
}

static const struct node *required(struct draft *draft, const struct node *parent,
                                   const struct node *node, const char *key)
{
	if (!node)
		draft_fail(draft, &parent->place, "'%s' is missing here", key);
	return node;
}

/* From the configuration's own folder. */
static char *read_path(struct draft *draft, const struct node *node, const char *what)
{
	const char *text = node_text(draft, node, what), *slash;

	if (draft->failed || *text == '/' || !(slash = strrchr(node->place.file, '/')))
		return xstrdup(text);
	return xasprintf("%.*s/%s", (int)(slash - node->place.file), node->place.file, text);
}

static char *read_secret_path(struct draft *draft, const struct node *node, const char *what)
{
	char *path = read_path(draft, node, what);
	_cleanup_close_ int fd = -1;
	struct error cause;

	if (!draft->failed && (fd = key_config_open_secret(path, &cause)) < 0)
		draft_fail(draft, &node->place, "%s", cause.message);
	return path;
}

static char *read_public_file(struct draft *draft, const struct node *node, const char *what,
                              struct buffer *out)
{
	char *path = read_path(draft, node, what);
	int r = draft->failed ? 0 : file_read(AT_FDCWD, path, ATTESTATION_COLLATERAL_SIZE_MAX, out);

	if (r < 0)
		draft_fail(draft, &node->place, "cannot read %s: %s", path, strerror(-r));
	return path;
}

static struct node_list read_list(struct draft *draft, const struct node *node, const char *what,
                                  size_t least, size_t most)
{
	struct node_list list = node_list(draft, node);

	if (node && (list.count < least || list.count > most))
		draft_fail(draft, &node->place, "'%s' takes %zu to %zu entries", what, least, most);
	return draft->failed ? (struct node_list){} : list;
}

static void require_pins(struct draft *draft, const struct node *node,
                         const Attest__Reference *reference)
{
	const char *name = reference_unpinned_launch(reference);

	if (name)
		draft_fail(draft, &node->place,
		           "'%s' is not pinned, so a %s machine that runs anything would get this "
		           "resource",
		           name, attestation_platform_name(reference->platform));
}

static int parse_name(const char *text, const struct key_config *config, struct error *err)
{
	if (key_config_find(config, text))
		return error_set(err, EEXIST, "there is a resource %s already", text);
	return kbs_check_resource_name(text, err);
}

static int parse_tenant(const char *text, char **out, struct error *err)
{
	free(*out);
	*out = xstrdup(text);
	return admission_check_label("tenant", text, LABEL_MAX, err);
}

static void read_resource(struct draft *draft, const struct node *node, struct key_config *config)
{
	const struct node *name = NULL, *file = NULL, *tenant = NULL, *reference = NULL;
	struct key_resource *resource;
	const Attest__Reference *terms;

	NODE_FIELDS(draft, node, "a resource", { "name", &name }, { "file", &file },
	            { "tenant", &tenant }, { "reference", &reference });
	if (!required(draft, node, name, "name") || !required(draft, node, file, "file") ||
	    !required(draft, node, reference, "reference") ||
	    !NODE_PARSE(draft, name, "name", parse_name, config))
		return;
	resource = ARRAY_PUSH(config->resources, config->resource_count);
	resource->name = xstrdup(node_text(draft, name, "name"));
	resource->file = read_secret_path(draft, file, "file");
	resource->tenant = xstrdup("");
	if (tenant)
		NODE_PARSE(draft, tenant, "tenant", parse_tenant, &resource->tenant);
	terms = draft_read_reference(draft, reference, "reference");
	if (!terms)
		return;
	require_pins(draft, reference, terms);
	resource->reference = message_copy(&terms->base);
}

static int parse_lifetime(const char *text, uint64_t *ms, struct error *err)
{
	int r = policy_parse_duration(text, ms, err);

	return !r && (!*ms || *ms > LIFETIME_MAX_MS) ? error_set(err, ERANGE, "give 1ms to 1h") : r;
}

static int parse_rate(const char *text, uint64_t *rate, struct error *err)
{
	*rate = text[strspn(text, DIGITS)] ? 0 : strtoull(text, NULL, 10);
	return *rate && *rate <= RATE_MAX ? 0 : error_set(err, ERANGE, "give 1 to %d", RATE_MAX);
}

static void read_limits(struct draft *draft, const struct node *node, struct key_config *config)
{
	const struct node *challenge = NULL, *session = NULL, *rate = NULL;

	NODE_FIELDS(draft, node, "limits", { "challenge", &challenge }, { "session", &session },
	            { "requests_per_minute", &rate });
	if (challenge)
		NODE_PARSE(draft, challenge, "challenge", parse_lifetime, &config->challenge_ms);
	if (session)
		NODE_PARSE(draft, session, "session", parse_lifetime, &config->session_ms);
	if (rate)
		NODE_PARSE(draft, rate, "requests_per_minute", parse_rate,
		           &config->requests_per_minute);
}

static void read_tls(struct draft *draft, const struct node *node, struct key_config *config)
{
	const struct node *certificate = NULL, *key = NULL;
	_cleanup_buffer_ struct buffer unused = {};

	NODE_FIELDS(draft, node, "tls", { "certificate", &certificate }, { "key", &key });
	if (!required(draft, node, certificate, "certificate") ||
	    !required(draft, node, key, "key"))
		return;
	config->certificate = read_public_file(draft, certificate, "certificate", &unused);
	config->key = read_secret_path(draft, key, "key");
}

static void read_verifier(struct draft *draft, const struct node *node, struct key_config *config)
{
	struct node_list words = read_list(draft, node, "gpu_verifier", 1, VERIFIER_WORDS_MAX);

	for (size_t i = 0; i < words.count; i++)
		strings_add(&config->gpu_verifier,
		            xstrdup(node_text(draft, words.items[i], "gpu_verifier")));
	if (words.count && (*config->gpu_verifier.items[0] != '/' ||
	                    access(config->gpu_verifier.items[0], X_OK) < 0))
		draft_fail(draft, &node->place,
		           "'gpu_verifier' is a list: a program's full path, then its arguments");
}

/* The judge reads the collateral before it asks for a platform, and one bad piece fails every
 * guest. */
static void try_collateral(struct draft *draft, const struct node *node, const char *path,
                           const struct key_config *config)
{
	Attest__Evidence evidence = ATTEST__EVIDENCE__INIT;
	_cleanup_message_ Attest__Verdict *verdict = NULL;
	Attest__Case question = ATTEST__CASE__INIT;
	struct error cause;

	evidence.report = message_bytes("none");
	evidence.collateral = config->collateral;
	evidence.n_collateral = config->collateral_count;
	question.version = ATTESTATION_CASE_VERSION;
	question.evidence = &evidence;
	if (judging_judge(&question, &verdict, &cause) < 0)
		draft_fail(draft, &node->place, "%s: %s", path, cause.message);
	else if (!strcmp(verdict->failed, "malformed"))
		draft_fail(draft, &node->place, "%s: %s", path, verdict->detail);
}

static void read_collateral(struct draft *draft, const struct node *node, struct key_config *config)
{
	struct node_list list = read_list(draft, node, "collateral", 0, KEY_COLLATERAL_MAX);

	for (size_t i = 0; i < list.count; i++) {
		struct buffer bytes = {};
		_cleanup_free_ char *path =
			read_public_file(draft, list.items[i], "collateral", &bytes);

		*ARRAY_PUSH(config->collateral, config->collateral_count) = key_bytes_take(&bytes);
		if (!draft->failed)
			try_collateral(draft, list.items[i], path, config);
	}
}

static void read_config(struct draft *draft, const struct node *root, struct key_config *config)
{
	const struct node *version = NULL, *listen = NULL, *tls = NULL, *collateral = NULL,
			  *verifier = NULL, *limits = NULL, *resources = NULL;
	struct node_list list;

	draft_read_version(draft, root);
	NODE_FIELDS(draft, root, "the key broker's configuration", { "version", &version },
	            { "listen", &listen }, { "tls", &tls }, { "collateral", &collateral },
	            { "gpu_verifier", &verifier }, { "limits", &limits },
	            { "resources", &resources });
	if (!required(draft, root, version, "version") ||
	    !required(draft, root, listen, "listen") || !required(draft, root, tls, "tls") ||
	    !required(draft, root, resources, "resources"))
		return;
	list = read_list(draft, listen, "listen", 1, KEY_LISTENERS_MAX);
	for (size_t i = 0; i < list.count; i++)
		if (NODE_PARSE(draft, list.items[i], "listen", key_address_parse,
		               &(struct key_address){}))
			strings_add(&config->listeners,
			            xstrdup(node_text(draft, list.items[i], "listen")));
	read_tls(draft, tls, config);
	read_limits(draft, limits, config);
	read_verifier(draft, verifier, config);
	read_collateral(draft, collateral, config);
	list = read_list(draft, resources, "resources", 1, KEY_RESOURCES_MAX);
	for (size_t i = 0; i < list.count; i++)
		read_resource(draft, list.items[i], config);
}

int key_config_load(const char *path, struct key_config *out, struct error *err)
{
	_cleanup_buffer_ struct buffer text = {};
	_cleanup_(draft_free) struct draft draft;
	int r = file_read(AT_FDCWD, path, CONFIG_SIZE_MAX, &text);
	const struct node *root;

	*out = (struct key_config){ .digest = hash_of_bytes(text.data ?: "", text.size),
		                    .challenge_ms = 60000,
		                    .session_ms = 300000,
		                    .requests_per_minute = 300 };
	draft_init(&draft, err);
	if (r < 0)
		return error_errno(err, r, "%s: cannot read it", path);
	if (!text.size)
		return error_set(err, EINVAL,
		                 "%s:1:1: it is empty; it needs 'version: 1', 'listen', 'tls' and "
		                 "'resources'",
		                 path);
	root = document_parse(&draft, path, &text);
	if (root)
		read_config(&draft, root, out);
	return draft.failed ? -EINVAL : 0;
}

const struct key_resource *key_config_find(const struct key_config *config, const char *name)
{
	for (size_t i = 0; i < config->resource_count; i++)
		if (!strcmp(config->resources[i].name, name))
			return &config->resources[i];
	return NULL;
}

void key_config_free(struct key_config *config)
{
	for (size_t i = 0; i < config->resource_count; i++) {
		free(config->resources[i].name);
		free(config->resources[i].file);
		free(config->resources[i].tenant);
		message_free(config->resources[i].reference);
	}
	for (size_t i = 0; i < config->collateral_count; i++)
		free(config->collateral[i].data);
	free(config->resources);
	free(config->collateral);
	free(config->certificate);
	free(config->key);
	strings_free(&config->listeners);
	strings_free(&config->gpu_verifier);
	*config = (struct key_config){};
}
