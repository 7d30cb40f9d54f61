/* SPDX-License-Identifier: Apache-2.0 */
/* The input is p.yaml. After a 0x01 byte, the rest is every other file and profile. */
#include <string.h>

#include "policy-compiler/evaluate.h"
#include "policy-compiler/image.h"

struct input {
	const uint8_t *data;
	size_t size;
};

static int read_input(void *context, const char *path, struct buffer *out)
{
	const struct input *input = context;
	const uint8_t *split = memchr(input->data, 1, input->size);
	size_t first = split ? (size_t)(split - input->data) : input->size;

	if (!strcmp(path, "p.yaml"))
		buffer_append(out, input->data, first);
	else if (split)
		buffer_append(out, split + 1, input->size - first - 1);
	else
		return -ENOENT;
	return 0;
}

/* Each name rule must allow an honest client of its own, unless a proxy rule outranks it. */
static void check_rule(const struct policy *policy, const struct egress_rule *rule, bool has_proxy)
{
	struct flow_query query = { .resolved_from = rule->name,
		                    .server_name = rule->name,
		                    .port = rule->ports->last,
		                    .udp = rule->udp };
	_cleanup_buffer_ struct buffer text = {};

	policy_describe_egress_rule(rule, &text);
	if (rule->name && !has_proxy && policy_evaluate_flow(policy, &query).action != ACTION_ALLOW)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct policy_loader loader = { .read = read_input,
		                        .context = &(struct input){ data, size },
		                        .profile_dir = "/profiles" };
	_cleanup_(policy_freep) struct policy *policy = NULL;
	struct policy_image image;
	struct error err = {};

	if (policy_compile(&loader, "p.yaml", NULL, &policy, &err) < 0) {
		if (!*err.message)
			abort();
		return 0;
	}
	for (size_t i = 0; i < policy->egress_count; i++)
		check_rule(policy, &policy->egress[i], policy_has_proxy(policy));
	policy_image_build(policy, &image);
	policy_image_free(&image);
	return 0;
}
