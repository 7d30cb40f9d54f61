/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/ssh_setup.h"

#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "policy-compiler/terms.h"

#define SYSTEM_KNOWN_HOSTS "/etc/ssh/ssh_known_hosts"

int supervisor_set_up_ssh(struct supervisor *supervisor, struct error *err)
{
	const struct policy *policy = policy_whole(supervisor->policy);
	struct extras *extras = &supervisor->extras;
	_cleanup_buffer_ struct buffer hosts = {};

	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];
		const Terms__Ssh *ssh = rule->broker ? rule->broker->ssh : NULL;

		for (size_t j = 0; ssh && j < ssh->n_host_keys; j++)
			buffer_printf(&hosts, "%s,[%s]:* %s\n", rule->name, rule->name,
			              ssh->host_keys[j]);
	}
	if (!hosts.size)
		return 0;
	if (!supervisor_may_run_inside_program(supervisor))
		return error_set(err, EPERM, "'broker.ssh' needs " INSIDE_PATH " in 'exec.allow'");
	supervisor_add_file(supervisor, "known_hosts", hosts.data, hosts.size, 0444);
	extras->files[extras->file_count - 1].also_at = SYSTEM_KNOWN_HOSTS;
	supervisor_add_variable(supervisor, SSH_SOCKET_VARIABLE, SSH_SOCKET_PATH);
	/* The command follows these, and the relay becomes it once the socket is there. */
	strings_add(&supervisor->argv, xstrdup(INSIDE_PATH));
	strings_add(&supervisor->argv, xstrdup("ssh-agent"));
	strings_add(&supervisor->argv, xstrdup("--"));
	return 0;
}
