/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/kata_audit.h"

#include "agent/cli/cli.h"
#include "agent/daemon/config.h"
#include "agent/doctor/doctor.h"
#include "agent/kata/audit.h"
#include "base/cleanup.h"

static json_t *audit_classes(const struct kata_audit_options *options, struct error *err)
{
	_cleanup_(config_free) struct config config = {};

	if (config_load(options->agent_config, &config, err) < 0)
		return NULL;
	return kata_audit_classes(&(struct cri){ .socket = config.pods.cri },
	                          options->containerd ?: CONTAINERD_CONFIG, err);
}

json_t *kata_audit_for_report(const struct kata_audit_options *options)
{
	struct error shown_with_the_runtimes;

	return audit_classes(options, &shown_with_the_runtimes) ?: json_array();
}

static void print_finding(const json_t *finding)
{
	json_int_t line = json_integer_value(json_object_get(finding, "line"));

	printf("  %-6s %s", json_member_text(finding, "severity"),
	       json_member_text(finding, "file"));
	if (line)
		printf(":%" JSON_INTEGER_FORMAT, line);
	printf(": %s\n         %s\n         fix: %s\n", json_member_text(finding, "check"),
	       json_member_text(finding, "detail"), json_member_text(finding, "fix"));
}

void kata_audit_print(const json_t *audits)
{
	const json_t *audit, *finding;
	size_t i, j;

	json_array_foreach(audits, i, audit) {
		const json_t *findings = json_object_get(audit, "findings");
		const char *name = json_member_text(audit, "name"),
			   *version = json_member_text(audit, "version");

		printf("%s%s%s%s, Kata %s\n", i ? "\n" : "", name, *name ? ": " : "",
		       json_member_text(audit, "config"),
		       *version ? version : "of an unknown release, so no advisory is checked");
		json_array_foreach(findings, j, finding)
			print_finding(finding);
		if (!json_array_size(findings))
			puts("  no findings");
	}
}

int kata_audit_alone(const struct kata_audit_options *options, bool json)
{
	json_auto_t *audits = NULL;
	struct error err;
	bool ok = true;

	if (options->version && !options->file)
		return cli_fail(EXIT_BAD_INPUT, "--kata-version goes with --kata-config");
	audits = options->file
	                 ? json_pack("[o]", kata_audit_file(options->file, options->version, &err))
	                 : audit_classes(options, &err);
	if (!audits)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	for (size_t i = 0; i < json_array_size(audits); i++)
		ok &= doctor_is_ok(json_array_get(audits, i));
	if (json)
		cli_print_json(json_pack("{s:b, s:O}", "ok", ok, "kata", audits));
	else if (json_array_size(audits))
		kata_audit_print(audits);
	else
		puts("containerd has no Kata class");
	return ok ? EXIT_SUCCESS : EXIT_CHECK_FAILED;
}
