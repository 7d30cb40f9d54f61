/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/vm/command.h"

#include "base/fd.h"
#include "plugins/oci/allowlist.h"
#include "plugins/oci/control.h"
#include "plugins/oci/filter.h"

bool command_merges_output(const struct corpoclaw_spec *spec)
{
	return spec->stdio[2] < 0 || fd_is_same_file(spec->stdio[1], spec->stdio[2]);
}

bool command_takes_execs(const struct corpoclaw_spec *spec)
{
	return spec->machine && !spec->machine->save_to;
}

int command_put(const struct corpoclaw_spec *spec, struct buffer *order, struct error *err)
{
	/* The file server deals with owners and with setuid bits. */
	const struct filter_options options = { .socket_families = spec->socket_families,
		                                .kill_on_module_call = spec->kill_on_module_call,
		                                .pretend_chown = spec->uid == 0,
		                                .allow_setid_bits = true };
	_cleanup_(buffer_wipe) struct buffer encoded = {};
	struct launch launch = launch_of_spec(spec);
	int r = spec->privileged ? 0 : filter_compile_rules(&options, &launch.filters[0]);

	if (r < 0)
		return error_errno(err, r, "cannot compile the seccomp filter");
	/* The guest's kernel holds the rules, so it is kept at the same distance as the host's. */
	if (spec->privileged)
		launch.flags |= LAUNCH_PRIVILEGED;
	else
		launch.filters[1] =
			(struct sock_fprog){ allowlist_length, (struct sock_filter *)allowlist };
	if (command_takes_execs(spec))
		launch.flags |= LAUNCH_EXECS;
	launch_encode(&launch, &encoded);
	free(launch.filters[0].filter);
	if (encoded.size > LAUNCH_SIZE_MAX)
		return error_set(err, E2BIG, "the command and its environment exceed %u MiB",
		                 LAUNCH_SIZE_MAX >> 20);
	order_put(order, FIELD_LAUNCH, encoded.data, encoded.size);
	return 0;
}
