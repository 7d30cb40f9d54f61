/* SPDX-License-Identifier: Apache-2.0 */
#include <stdarg.h>
#include <string.h>

#include "agent/cni/edits.h"
#include "agent/kata/audit.h"
#include "agent/paths/trust.h"
#include "base/json_text.h"

void kata_report(json_t *findings, struct finding finding, const char *format, ...)
{
	static const char *const severities[] = { "low", "medium", "high" };
	char detail[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(detail, sizeof(detail), format, arguments);
	va_end(arguments);
	json_array_append_new(
		findings, json_pack("{s:s, s:s, s:o, s:I, s:o, s:o}", "check", finding.check,
	                            "severity", severities[finding.severity], "file",
	                            json_shown(finding.file), "line", (json_int_t)finding.line,
	                            "detail", json_shown(detail), "fix", json_shown(finding.fix)));
}

bool kata_is_tolerable(const json_t *findings)
{
	const json_t *finding;
	size_t i;

	json_array_foreach(findings, i, finding) {
		if (!strcmp(json_string_value(json_object_get(finding, "severity")), "high"))
			return false;
	}
	return true;
}

bool kata_check_owner(json_t *findings, const char *path, struct finding place)
{
	struct error err;
	int r = *path == '/' ? path_check_trust(path, 0, &err)
	                     : error_set(&err, EINVAL, "%s is no absolute path", path);

	place.check = "permissions";
	place.severity = r == -EPERM ? SEVERITY_HIGH : SEVERITY_LOW;
	place.fix = r == -EPERM ? "let root alone write it and each folder above it"
	                        : "correct the path, or audit on the node itself";
	if (r < 0)
		kata_report(findings, place, "%s: %s",
		            r == -EPERM ? "whoever changes this file decides what Kata runs"
		                        : "its owner is not checked",
		            err.message);
	return r == 0;
}
