/* SPDX-License-Identifier: Apache-2.0 */
/* Whether a VMM is installed, and which release it is. */
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "plugins/oci/program.h"
#include "plugins/vm/vmm.h"

static int find(const struct vmm *vmm, char **program, struct corpoclaw_message *message)
{
	*program = program_find(vmm->program);
	if (*program)
		return 0;
	snprintf(message->text, sizeof(message->text), "%s is not installed: %s", vmm->program,
	         vmm->install_hint);
	return -ENOENT;
}

int vm_probe(const struct vmm *vmm, struct corpoclaw_message *message)
{
	_cleanup_free_ char *program = NULL;
	struct error err;
	int r = find(vmm, &program, message);

	if (r < 0)
		return r;
	r = vmm->probe ? vmm->probe(&err) : 0;
	snprintf(message->text, sizeof(message->text), "%s", r < 0 ? err.message : program);
	return r;
}

int vm_identify(const struct vmm *vmm, struct corpoclaw_message *message)
{
	_cleanup_free_ char *program = NULL;
	_cleanup_buffer_ struct buffer said = {};
	int r = find(vmm, &program, message);

	if (r < 0)
		return r;
	r = program_ask((const char *[]){ program, "--version", NULL }, &said);
	if (r < 0) {
		snprintf(message->text, sizeof(message->text), "%s --version failed: %s", program,
		         strerror(-r));
		return r;
	}
	said.data[strcspn(said.data, "\n")] = '\0';
	snprintf(message->text, sizeof(message->text), "%s", said.data);
	return 0;
}
