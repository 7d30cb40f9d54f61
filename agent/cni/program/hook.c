/* SPDX-License-Identifier: Apache-2.0 */
/* The OCI hook: a container is made, and its program runs only if this succeeds. */
#include <fcntl.h>

#include "agent/cli/cli.h"
#include "agent/cni/ask.h"
#include "agent/cni/container.h"
#include "agent/cni/program/program.h"
#include "agent/cni/state.h"
#include "agent/cni/verdict.h"
#include "agent/pod/spec.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/message.h"

static const struct cli_parser parser = {
	.usage = "Usage: " CNI_TYPE " hook [--config FILE] [--state-dir DIR]\n"
		 "\n"
		 "Reads a container's state, and fails if the container may not run.\n",
	.options = (const struct option[]){ { "config", required_argument, NULL, 'c' }, {} },
};

static int read_container(struct hooked_container *out, struct error *err)
{
	_cleanup_buffer_ struct buffer state = {}, spec = {};
	_cleanup_free_ char *path = NULL;
	int r = fd_read_all(STDIN_FILENO, CONTAINER_SPEC_MAX, &state);

	if (r < 0)
		return error_errno(err, r, "cannot read the container's state");
	r = container_read_state(&state, out, err);
	if (r <= 0)
		return r;
	path = xasprintf("%s/config.json", out->request.bundle);
	r = file_read(AT_FDCWD, path, CONTAINER_SPEC_MAX, &spec);
	return r < 0 ? error_errno(err, r, "cannot read %s", path)
	             : container_read_spec(path, &spec, out, err);
}

static int announce(const struct cni_settings *settings, struct hooked_container *container,
                    struct error *err)
{
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	bool governed;

	request.type_case = CORPOCLAW__REQUEST__TYPE_POD_CONTAINER;
	request.pod_container = &container->request;
	if (ask_agent(settings->state_dir, &request, settings->patience_ms, &governed, err))
		return -EPERM;
	return governed ? 0
	                : error_set(err, EPERM,
	                            "its sandbox was killed or has ended; delete the pod");
}

/* No ADD has seen this pod, so this is the last place that can keep it from running unheld. */
static int admit_stranger(const struct cni_settings *settings, const Corpoclaw__PodFacts *pod,
                          struct error *err)
{
	_cleanup_message_ Corpoclaw__PodFacts *governed = NULL;

	if (verdict_find(settings, pod, &governed, err))
		return -EPERM;
	if (!governed)
		return 0;
	return error_set(
		err, EPERM,
		"it is governed, but no policy is on its link: it uses the node's network, "
		"or was made while " CNI_TYPE " was not in the CNI chain. Delete the pod, "
		"and see `corpoclaw cni check`");
}

int hook_main(int argc, char **argv)
{
	struct cni_settings settings = { .patience_ms = CNI_PATIENCE_SECONDS * 1000 };
	_cleanup_(container_free) struct hooked_container container = {};
	const Corpoclaw__PodFacts *pod = &container.pod;
	struct error err;
	enum mark mark;

	while (cli_next_option(&parser, argc, argv) >= 0)
		settings.config = optarg;
	settings.state_dir = cli_state_dir();
	if (read_container(&container, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	mark = *pod->id ? mark_read(settings.state_dir, pod->id) : MARK_FREE;
	if ((mark == MARK_GOVERNED && announce(&settings, &container, &err) < 0) ||
	    (mark == MARK_NONE && admit_stranger(&settings, pod, &err) < 0))
		return cli_fail(EXIT_CHECK_FAILED, "pod %s/%s: %s", pod->pod_namespace, pod->name,
		                err.message);
	return EXIT_SUCCESS;
}
