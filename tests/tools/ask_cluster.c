/* SPDX-License-Identifier: Apache-2.0 */
/*
 * ask_cluster NAMESPACE NAME UID [warn|remove MESSAGE]: prints a pod's facts, or reports it, as the
 * CNI plugin and a supervisor do.
 */
#include <string.h>

#include "agent/cli/cli.h"
#include "agent/daemon/config.h"
#include "agent/kube/facts.h"
#include "base/message.h"
#include "evidence/event_json.h"

int main(int argc, char **argv)
{
	_cleanup_(config_free) struct config config = {};
	_cleanup_message_ Corpoclaw__PodFacts *facts = NULL;
	Corpoclaw__PodFacts pod = CORPOCLAW__POD_FACTS__INIT;
	struct error err = { "bad usage" };
	int r;

	if ((argc != 4 && argc != 6) || config_load(NULL, &config, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	pod.pod_namespace = argv[1];
	pod.name = argv[2];
	pod.uid = argv[3];
	if (argc == 6) {
		r = kube_pod_report(&config.pods.kubernetes, &pod, "Tested", argv[5],
		                    !strcmp(argv[4], "remove"), &err);
	} else {
		r = pod_facts_complete(&config.pods.kubernetes, cli_state_dir(), &pod, &facts,
		                       &err);
		cli_print_json(message_to_json(&facts->base));
	}
	return r < 0 ? cli_fail(EXIT_CHECK_FAILED, "%s", err.message) : EXIT_SUCCESS;
}
