/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/kube/facts.h"

#include <string.h>

#include "agent/kube/cache.h"
#include "agent/kube/call.h"
#include "base/message.h"
#include "base/text.h"

#define EVENT_TEXT_MAX 1000 /* the API server takes 1 KiB */

/* Which pod this is stays the runtime's word, whatever the child says. */
static void borrow_description(Corpoclaw__PodFacts *facts, const Corpoclaw__PodFacts *learnt)
{
	const Corpoclaw__PodFacts given = *facts;

	*facts = *learnt;
	facts->id = given.id;
	facts->pod_namespace = given.pod_namespace;
	facts->name = given.name;
	facts->uid = given.uid;
	/* What the runtime acts on is what counts, where it says. */
	if (*given.runtime_class)
		facts->runtime_class = given.runtime_class;
	if (given.n_annotations) {
		facts->annotations = given.annotations;
		facts->n_annotations = given.n_annotations;
	}
}

int pod_facts_complete(const struct kube_config *config, const char *state_dir,
                       const Corpoclaw__PodFacts *given, Corpoclaw__PodFacts **out,
                       struct error *err)
{
	_cleanup_message_ Corpoclaw__KubeCachedNamespace *cached = NULL;
	_cleanup_message_ Corpoclaw__KubeReply *reply = NULL;
	Corpoclaw__KubeRequest job = CORPOCLAW__KUBE_REQUEST__INIT;
	Corpoclaw__PodFacts facts = *given;
	int r;

	if (!config->server) {
		*out = message_copy(&given->base);
		return 0;
	}
	facts.from_cluster = facts.namespace_known = false;
	job.job_case = CORPOCLAW__KUBE_REQUEST__JOB_DESCRIBE;
	job.describe = &facts;
	r = kube_call(config, &job, &reply, err);
	if (reply && reply->pod && reply->pod->namespace_known) {
		borrow_description(&facts, reply->pod);
		kube_cache_put(config, state_dir, &facts);
	} else if ((cached = kube_cache_get(config, state_dir, given->pod_namespace))) {
		facts.namespace_known = true;
		facts.namespace_labels = cached->labels;
		facts.n_namespace_labels = cached->n_labels;
	}
	if (!r && !facts.from_cluster)
		r = error_set(err, EBADMSG, "the answer is incomplete");
	facts.from_cluster = !r;
	*out = message_copy(&facts.base);
	return r < 0 ? error_wrap(err, r, "cannot look the pod up in the cluster") : 0;
}

static int order(const struct kube_config *config, const Corpoclaw__KubeRequest *job,
                 struct error *err)
{
	_cleanup_message_ Corpoclaw__KubeReply *reply = NULL;

	return kube_call(config, job, &reply, err);
}

int kube_node_read(const struct kube_config *config, Corpoclaw__KubeNode **out, struct error *err)
{
	_cleanup_message_ Corpoclaw__KubeReply *reply = NULL;
	Corpoclaw__KubeRequest job = CORPOCLAW__KUBE_REQUEST__INIT;
	int r;

	job.job_case = CORPOCLAW__KUBE_REQUEST__JOB_READ_NODE;
	r = kube_call(config, &job, &reply, err);
	if (r < 0)
		return r;
	*out = TAKE_PTR(reply->node);
	return *out ? 0 : error_set(err, EBADMSG, "the answer is incomplete");
}

int kube_node_set_ready(const struct kube_config *config, bool ready, struct error *err)
{
	Corpoclaw__KubeRequest job = CORPOCLAW__KUBE_REQUEST__INIT;

	job.job_case = CORPOCLAW__KUBE_REQUEST__JOB_SET_READY;
	job.set_ready = ready;
	return order(config, &job, err);
}

int kube_node_annotate(const struct kube_config *config, const char *key, const char *value,
                       struct error *err)
{
	Corpoclaw__KubeRequest job = CORPOCLAW__KUBE_REQUEST__INIT;
	Corpoclaw__Label annotation = CORPOCLAW__LABEL__INIT;

	annotation.key = (char *)key;
	annotation.value = (char *)value;
	job.job_case = CORPOCLAW__KUBE_REQUEST__JOB_ANNOTATE;
	job.annotate = &annotation;
	return order(config, &job, err);
}

int kube_pod_report(const struct kube_config *config, const Corpoclaw__PodFacts *pod,
                    const char *reason, const char *message, bool remove, struct error *err)
{
	Corpoclaw__KubeRequest job = CORPOCLAW__KUBE_REQUEST__INIT;
	Corpoclaw__KubeReport report = CORPOCLAW__KUBE_REPORT__INIT;
	_cleanup_free_ char *text = text_escaped(message);
	size_t size = strnlen(text, EVENT_TEXT_MAX);

	while ((text[size] & 0xc0) == 0x80) /* not in the middle of a character */
		size--;
	text[size] = '\0';
	report.pod = (Corpoclaw__PodFacts *)pod;
	report.reason = (char *)reason;
	report.text = text;
	report.remove = remove;
	job.job_case = CORPOCLAW__KUBE_REQUEST__JOB_REPORT;
	job.report = &report;
	return order(config, &job, err);
}

int kube_daemon_set_retire(const struct kube_config *config, const char *namespace,
                           const char *name, struct error *err)
{
	_cleanup_message_ Corpoclaw__KubeReply *reply = NULL;
	Corpoclaw__KubeRequest job = CORPOCLAW__KUBE_REQUEST__INIT;
	Corpoclaw__KubeName target = CORPOCLAW__KUBE_NAME__INIT;
	int r;

	target.space = (char *)namespace;
	target.name = (char *)name;
	job.job_case = CORPOCLAW__KUBE_REQUEST__JOB_RETIRE;
	job.retire = &target;
	r = kube_call(config, &job, &reply, err);
	if (r < 0 || !reply->nodes_left)
		return r;
	return error_set(err, EINPROGRESS, "%u node(s) to go; the log of each one's pod says why",
	                 reply->nodes_left);
}
