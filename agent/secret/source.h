/* SPDX-License-Identifier: Apache-2.0 */
/* Reading a secret's file or running its command. It may block for good, so a child does it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "agent/secret/value.h"
#include "base/identity.h"
#include "schemas/secret.pb-c.h"

struct secret_request {
	const Corpoclaw__SecretSource *source;
	enum secret_form form;
	const struct identity
		*caller; /* opens a file that a policy names; NULL for the operator's */
	const char *const *environment; /* more for a command, or NULL */
	bool shows_errors;              /* a command writes to our standard error */
};

/* What a file is, as it was opened. Empty for a command. */
struct secret_file {
	char path[PATH_MAX]; /* without symlinks */
	struct stat status;
};

int secret_source_read(const struct secret_request *request, struct buffer *out,
                       struct secret_file *file, struct error *err);
