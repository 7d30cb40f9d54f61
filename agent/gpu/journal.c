/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/gpu/journal.h"

#include <jansson.h>

#include "base/alloc.h"
#include "base/file.h"

#define JOURNAL_VERSION 1
#define JOURNAL_FOLDER "gpus"
#define RECORD_MAX 65536
#define SUFFIX ".json"

static const char *const stages[] = {
	[LOAN_TAKING] = "taking",
	[LOAN_BOUND] = "bound",
	[LOAN_RESTORING] = "restoring",
};

static char *path_of(const char *state_dir, const char *address)
{
	return xasprintf("%s/" JOURNAL_FOLDER "/%s" SUFFIX, state_dir, address);
}

void loans_list(const char *state_dir, struct strings *out)
{
	_cleanup_free_ char *folder = xasprintf("%s/" JOURNAL_FOLDER, state_dir);
	struct dirent **entries = NULL;
	int count = scandir(folder, &entries, NULL, alphasort);
	struct pci_address address;

	for (int i = 0; i < count; i++) {
		char *name = entries[i]->d_name, *dot = strrchr(name, '.');

		if (dot && !strcmp(dot, SUFFIX)) {
			*dot = '\0';
			if (pci_parse_address(name, &address, NULL) == 0)
				strings_add(out, xstrdup(address.text));
		}
		free(entries[i]);
	}
	free((void *)entries);
}

#define COPY(to, text) (snprintf(to, sizeof(to), "%s", text) < (int)sizeof(to))

/* It becomes part of a path that root writes to. */
static bool is_name(const char *text)
{
	return !strchr(text, '/') && *text != '.';
}

static bool parse_function(json_t *json, struct loan_function *out)
{
	const char *address, *driver, *override;

	return json_unpack(json, "{s:s, s:s, s:s}", "address", &address, "driver", &driver,
	                   "driver_override", &override) == 0 &&
	       pci_parse_address(address, &out->address, NULL) == 0 && is_name(driver) &&
	       COPY(out->driver.text, driver) && COPY(out->override.text, override);
}

int loan_parse(const char *text, size_t size, struct loan *out)
{
	const char *address, *boot_id, *sandbox, *tenant, *model, *mechanism, *stage, *withheld;
	json_auto_t *json = json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL);
	json_int_t version;
	json_t *functions;

	*out = (struct loan){};
	if (json_unpack(json, "{s:I, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:o}", "version",
	                &version, "address", &address, "boot_id", &boot_id, "sandbox", &sandbox,
	                "tenant", &tenant, "model", &model, "mechanism", &mechanism, "stage",
	                &stage, "withheld", &withheld, "functions", &functions) < 0 ||
	    version != JOURNAL_VERSION || pci_parse_address(address, &out->address, NULL) < 0 ||
	    !is_name(sandbox) || !COPY(out->sandbox.text, sandbox) ||
	    !COPY(out->boot_id.text, boot_id) || !COPY(out->tenant, tenant) ||
	    !COPY(out->model, model) || !COPY(out->withheld, withheld))
		return -EBADMSG;
	while (strcmp(stages[out->stage], stage) != 0)
		if (++out->stage == ARRAY_SIZE(stages))
			return -EBADMSG;
	while (strcmp(gpu_mechanism_name(out->mechanism), mechanism) != 0)
		if (++out->mechanism == GPU_MECHANISMS)
			return -EBADMSG;
	out->function_count = json_array_size(functions);
	if (!out->function_count || out->function_count > CARD_FUNCTIONS_MAX)
		return -EBADMSG;
	for (size_t i = 0; i < out->function_count; i++)
		if (!parse_function(json_array_get(functions, i), &out->functions[i]))
			return -EBADMSG;
	return strcmp(out->functions[0].address.text, out->address.text) ? -EBADMSG : 0;
}

int loan_read(const char *state_dir, const char *address, struct loan *out, struct error *err)
{
	_cleanup_free_ char *path = path_of(state_dir, address);
	_cleanup_buffer_ struct buffer text = {};
	int r = file_read(AT_FDCWD, path, RECORD_MAX, &text);

	if (r < 0 && r != -EFBIG)
		return error_errno(err, r, "cannot read %s", path);
	if (r < 0 || loan_parse(text.data ?: "", text.size, out) < 0 ||
	    strcmp(out->address.text, address) != 0)
		return error_set(err, EBADMSG, "%s is damaged, or of a later version", path);
	return 0;
}

/* NULL if some text is not UTF-8. */
char *loan_format(const struct loan *loan)
{
	json_auto_t *json = NULL, *functions = json_array();

	for (size_t i = 0; i < loan->function_count; i++) {
		const struct loan_function *function = &loan->functions[i];
		json_t *entry = json_pack("{s:s, s:s, s:s}", "address", function->address.text,
		                          "driver", function->driver.text, "driver_override",
		                          function->override.text);

		if (json_array_append_new(functions, entry) < 0)
			return NULL;
	}
	json = json_pack("{s:i, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:O}", "version",
	                 JOURNAL_VERSION, "address", loan->address.text, "boot_id",
	                 loan->boot_id.text, "sandbox", loan->sandbox.text, "tenant", loan->tenant,
	                 "model", loan->model, "mechanism", gpu_mechanism_name(loan->mechanism),
	                 "stage", stages[loan->stage], "withheld", loan->withheld, "functions",
	                 functions);
	return json_dumps(json, JSON_INDENT(2));
}

int loan_write(const char *state_dir, const struct loan *loan, struct error *err)
{
	_cleanup_free_ char *folder = xasprintf("%s/" JOURNAL_FOLDER, state_dir);
	_cleanup_free_ char *path = path_of(state_dir, loan->address.text);
	_cleanup_free_ char *text = loan_format(loan);
	int r = text ? file_make_dirs(AT_FDCWD, folder, 0700) : -EILSEQ;

	r = r ?: file_replace(AT_FDCWD, path, text, strlen(text), 0600, true);
	return r < 0 ? error_errno(err, r, "cannot write %s", path) : 0;
}

int loan_remove(const char *state_dir, const char *address, struct error *err)
{
	_cleanup_free_ char *path = path_of(state_dir, address);

	return unlink(path) < 0 && errno != ENOENT
	               ? error_errno(err, errno, "cannot remove %s", path)
	               : 0;
}
