/* SPDX-License-Identifier: Apache-2.0 */
#include "cri/handlers.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"

/* Whether one of the words stands in the text, between characters that are not letters. */
static bool has_word(const char *text, const char *const *words)
{
	for (size_t length; *text; text += length + !!text[length]) {
		length = strcspn(text, "-_./");
		for (const char *const *word = words; *word; word++)
			if (strlen(*word) == length && !strncasecmp(text, *word, length))
				return true;
	}
	return false;
}

#define HAS_WORD(text, ...) has_word(text, (const char *const[]){ __VA_ARGS__, NULL })

static enum handler_kind kata_variant(const char *text)
{
	if (HAS_WORD(text, "remote"))
		return HANDLER_KATA_REMOTE;
	if (HAS_WORD(text, "snp", "sev", "tdx", "se", "cca", "coco", "cc"))
		return HANDLER_KATA_CONFIDENTIAL;
	return HANDLER_KATA;
}

enum handler_kind handler_kind_of_name(const char *name)
{
	if (!strcmp(name, "kata") || text_starts_with(name, "kata-"))
		return kata_variant(name);
	if (HAS_WORD(name, "runsc", "gvisor"))
		return HANDLER_GVISOR;
	return HAS_WORD(name, "runc", "crun", "youki") ? HANDLER_RUNC : HANDLER_UNKNOWN;
}

/* containerd runs runtime_path, or else makes containerd-shim-NAME-v2 of io.containerd.NAME.v2. */
static char *shim_name(const struct handler *handler)
{
	static const char prefix[] = "containerd-shim-";
	const char *source = *handler->path ? handler->path : handler->type;
	char separator = strchr(source, '/') ? '-' : '.';
	char *name = xstrdup(basename(source)), *version = strrchr(name, separator), *start;

	if (version)
		*version = '\0';
	if (separator == '.')
		start = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
	else
		start = name + strlen(text_starts_with(name, prefix) ? prefix : name);
	return memmove(name, start, strlen(start) + 1);
}

static enum handler_kind classify(const struct handler *handler)
{
	_cleanup_free_ char *shim = shim_name(handler);
	enum handler_kind kind = handler_kind_of_name(shim);
	const char *program =
		json_member_text(json_object_get(handler->settings, "options"), "BinaryName");

	if (handler_kind_is_kata(kind))
		return MAX(MAX(kata_variant(handler->name), kata_variant(basename(handler->type))),
		           MAX(kind, kata_variant(basename(handler->config_path))));
	/* runc's shim drives any program with its command line. */
	if (kind == HANDLER_RUNC && handler_kind_of_name(basename(program)) == HANDLER_GVISOR)
		return HANDLER_GVISOR;
	return kind;
}

static int by_name(const void *one, const void *other)
{
	return strcmp(((const struct handler *)one)->name, ((const struct handler *)other)->name);
}

int handlers_parse(const char *config, size_t size, struct handlers *out, struct error *err)
{
	json_auto_t *root = json_loadb(config, size, 0, NULL);
	json_t *section = json_object_get(root, "containerd");
	json_t *runtimes = json_object_get(section, "runtimes"), *settings;
	const char *name;

	if (!json_is_object(runtimes))
		return error_set(err, EPROTO,
		                 "the runtime does not list its handlers as containerd does");
	*out = (struct handlers){ .default_name = json_member_text(section, "defaultRuntimeName") };
	json_object_foreach(runtimes, name, settings) {
		struct handler *handler = ARRAY_PUSH(out->items, out->count);

		*handler = (struct handler){
			.name = name,
			.type = json_member_text(settings, "runtimeType"),
			.path = json_member_text(settings, "runtimePath"),
			.config_path = json_member_text(json_object_get(settings, "options"),
			                                "ConfigPath"),
			.snapshotter = json_member_text(settings, "snapshotter"),
			.base_spec = json_member_text(settings, "baseRuntimeSpec"),
			.cni_dir = json_member_text(settings, "cniConfDir"),
			.settings = settings,
		};
		handler->kind = classify(handler);
	}
	if (out->count)
		qsort(out->items, out->count, sizeof(*out->items), by_name);
	out->config = TAKE_PTR(root);
	return 0;
}

int handlers_read(const struct cri *cri, struct handlers *out, struct error *err)
{
	_cleanup_grpc_ Cri__Status *status = NULL;
	const char *config;
	int r = cri_status(cri, &status, err);

	if (r < 0)
		return r;
	config = cri_lookup(status->info, status->n_info, "config") ?: "";
	return handlers_parse(config, strlen(config), out, err);
}

const struct handler *handlers_find(const struct handlers *handlers, const char *name)
{
	for (size_t i = 0; i < handlers->count; i++)
		if (!strcmp(handlers->items[i].name, *name ? name : handlers->default_name))
			return &handlers->items[i];
	return NULL;
}

void handlers_free(struct handlers *handlers)
{
	free(handlers->items);
	json_decref(handlers->config);
	*handlers = (struct handlers){};
}

const char *handler_kind_name(enum handler_kind kind)
{
	static const char *const names[] = {
		[HANDLER_UNKNOWN] = "unknown",
		[HANDLER_RUNC] = "runc",
		[HANDLER_GVISOR] = "gvisor",
		[HANDLER_KATA] = "kata",
		[HANDLER_KATA_CONFIDENTIAL] = "kata-confidential",
		[HANDLER_KATA_REMOTE] = "kata-remote",
	};

	return names[kind];
}
