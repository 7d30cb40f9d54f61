/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/extras.h"

#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

#define AUTHORITY_NAME "ca.pem"
#define INSIDE_PROGRAM "corpoclaw-inside"
#define INSIDE_PROGRAM_MAX (16u << 20)

/* For the clients that bring roots of their own. Most take these in place of theirs. */
static const struct {
	const char *name;
	const char *file;
} trust_variables[] = {
	{ "SSL_CERT_FILE", ROOTFS_BUNDLE },
	{ "CURL_CA_BUNDLE", ROOTFS_BUNDLE },
	{ "REQUESTS_CA_BUNDLE", ROOTFS_BUNDLE },
	{ "GIT_SSL_CAINFO", ROOTFS_BUNDLE },
	{ "PIP_CERT", ROOTFS_BUNDLE },
	{ "AWS_CA_BUNDLE", ROOTFS_BUNDLE },
	{ "CARGO_HTTP_CAINFO", ROOTFS_BUNDLE },
	{ "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", ROOTFS_BUNDLE },
	{ "NODE_EXTRA_CA_CERTS", ROOTFS_OWN_FOLDER "/" AUTHORITY_NAME },
	{ "DENO_CERT", ROOTFS_OWN_FOLDER "/" AUTHORITY_NAME },
};

void supervisor_add_variable(struct supervisor *supervisor, const char *name, const char *value)
{
	strings_add(&supervisor->extras.variables, xasprintf("%s=%s", name, value));
}

bool supervisor_has_added_variable(const struct supervisor *supervisor, const char *name)
{
	size_t length = strlen(name);

	for (const char *const *entry = strings_list(&supervisor->extras.variables); *entry;
	     entry++)
		if (!strncmp(*entry, name, length) && (*entry)[length] == '=')
			return true;
	return false;
}

void supervisor_add_file(struct supervisor *supervisor, const char *name, const void *data,
                         size_t size, mode_t mode)
{
	struct rootfs_file *file =
		ARRAY_PUSH(supervisor->extras.files, supervisor->extras.file_count);

	file->name = xstrdup(name);
	file->mode = mode;
	buffer_append(&file->contents, data, size);
}

void supervisor_add_host_file(struct supervisor *supervisor, const char *name, char *host_path)
{
	supervisor_add_file(supervisor, name, "", 0, 0444);
	supervisor->extras.files[supervisor->extras.file_count - 1].host_path = host_path;
}

int supervisor_add_inside_program(struct supervisor *supervisor, struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/" INSIDE_PROGRAM, supervisor->slot.plan->lib_dir);
	_cleanup_buffer_ struct buffer program = {};
	int r;

	if (supervisor->extras.has_program)
		return 0;
	r = file_read(AT_FDCWD, path, INSIDE_PROGRAM_MAX, &program);
	if (r < 0)
		return error_errno(err, r, "cannot read %s", path);
	supervisor_add_file(supervisor, "bin/corpoclaw", program.data, program.size, 0555);
	supervisor->extras.has_program = true;
	return 0;
}

bool supervisor_may_run_inside_program(const struct supervisor *supervisor)
{
	const struct path_rules *allowed = &supervisor->policy->allowed_programs;

	for (size_t i = 0; i < allowed->count; i++)
		if (text_path_below(INSIDE_PATH, allowed->rules[i].path))
			return true;
	return !allowed->count;
}

static bool policy_sets(const struct policy *policy, const char *name)
{
	for (size_t i = 0; i < policy->environment_count; i++)
		if (policy->environment[i].value && !strcmp(policy->environment[i].name, name))
			return true;
	return false;
}

void supervisor_add_authority(struct supervisor *supervisor, char *authority)
{
	supervisor->extras.authority = authority;
	supervisor_add_file(supervisor, AUTHORITY_NAME, authority, strlen(authority), 0444);
	for (size_t i = 0; i < ARRAY_SIZE(trust_variables); i++) {
		const char *name = trust_variables[i].name;

		if (policy_sets(supervisor->policy, name))
			supervisor_notice(supervisor,
			                  "env.set gives %s, so a client that reads it trusts the "
			                  "broker only if that file has " ROOTFS_OWN_FOLDER
			                  "/" AUTHORITY_NAME " in it",
			                  name);
		else
			supervisor_add_variable(supervisor, name, trust_variables[i].file);
	}
}
