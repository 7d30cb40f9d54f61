/* SPDX-License-Identifier: Apache-2.0 */
/* The annotations of a pod, and of each of its containers. */
#include "agent/kata/init_data.h"
#include "agent/pod/pod.h"

static struct permitted_annotations permitted(const struct supervisor *supervisor)
{
	const Corpoclaw__Assign *assign = supervisor->assignment->assign;

	return (struct permitted_annotations){ assign->annotations, assign->n_annotations };
}

/* Its digest is compared with the policy's once the runtime is known. */
static bool is_pinned_by_policy(const struct supervisor *supervisor, const char *name)
{
	return supervisor->policy->confidential && !strcmp(name, INIT_DATA_ANNOTATION);
}

int pod_screen(struct supervisor *supervisor, struct error *err)
{
	const Corpoclaw__PodFacts *facts = supervisor->pod->attachment->pod;
	int r = 0;

	for (size_t i = 0; !r && i < facts->n_annotations; i++)
		if (!is_pinned_by_policy(supervisor, facts->annotations[i]->key))
			r = annotation_check(facts->annotations[i]->key, permitted(supervisor),
			                     err);
	return r;
}

int pod_screen_container(const struct supervisor *supervisor, const struct container_spec *spec,
                         struct error *err)
{
	const json_t *value;
	const char *name;

	json_object_foreach(json_object_get(spec->json, "annotations"), name, value) {
		if (!is_pinned_by_policy(supervisor, name) &&
		    annotation_check_in_container(name, permitted(supervisor), err) < 0)
			return -EPERM;
	}
	return pod_check_confidential_mounts(supervisor, spec, err);
}
