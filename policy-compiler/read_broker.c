/* SPDX-License-Identifier: Apache-2.0 */
#include <ctype.h>
#include <string.h>

#include "policy-compiler/node.h"
#include "policy-compiler/values.h"

static const char *read_host_file(struct draft *draft, const struct node *node, const char *what)
{
	const char *path = node_path(draft, node, what);

	if (*path != '/')
		draft_fail(draft, &node->place, "%s needs a full path, starting with '/'", what);
	return path;
}

static const char *read_header(struct draft *draft, const struct node *node)
{
	char *header = arena_string(draft->kept, node_text(draft, node, "'header'"));

	for (char *at = header; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	if (header[strspn(header, LOWER_CASE DIGITS "-_")])
		draft_fail(draft, &node->place,
		           "'%.80s' is not a header's name; write one like x-api-key", header);
	return header;
}

static const char *read_request(struct draft *draft, const struct node *node)
{
	char *request = arena_string(draft->kept, node_text(draft, node, "'requests'"));
	char *gap = request, *path;

	for (; isalpha((unsigned char)*gap); gap++)
		*gap = (char)toupper((unsigned char)*gap);
	path = gap + strspn(gap, " ");
	if (gap == request || path == gap || *path != '/' || strpbrk(path, " *?#"))
		draft_fail(draft, &node->place,
		           "'%.80s' is not a request; write a method and an exact path, such as "
		           "'POST /v1/messages'",
		           request);
	else
		memmove(gap + 1, path, strlen(path) + 1);
	return request;
}

static int compare_requests(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void read_requests(struct draft *draft, const struct node *node,
                          struct policy_broker *broker)
{
	struct node_list list = node_list(draft, node);
	const char **requests = arena_alloc(draft->kept, list.count * sizeof(*requests));

	if (!list.count)
		draft_fail(draft, &node->place,
		           "'requests' is empty; list some, or leave it out for all");
	for (size_t i = 0; i < list.count; i++)
		requests[i] = read_request(draft, list.items[i]);
	qsort(requests, list.count, sizeof(*requests), compare_requests);
	for (size_t i = 0; i < list.count; i++)
		if (!i || strcmp(requests[i], requests[i - 1]) != 0)
			requests[broker->request_count++] = requests[i];
	broker->requests = requests;
}

const struct policy_broker *draft_read_broker(struct draft *draft, const struct node *node)
{
	const struct node *credential = NULL, *requests = NULL, *ca_file = NULL;
	const struct node *env = NULL, *header = NULL, *from_file = NULL;
	struct policy_broker *broker = arena_alloc(draft->kept, sizeof(*broker));

	NODE_FIELDS(draft, node, "'broker'", { "credential", &credential },
	            { "requests", &requests }, { "ca_file", &ca_file });
	NODE_FIELDS(draft, credential, "'credential'", { "env", &env }, { "header", &header },
	            { "from_file", &from_file });
	if (!env || !header || !from_file) {
		draft_fail(draft, credential ? &credential->place : &node->place,
		           "'broker' needs 'credential' with 'env', 'header' and 'from_file'");
		return NULL;
	}
	broker->env = node_variable_name(draft, env);
	broker->header = read_header(draft, header);
	broker->from_file = read_host_file(draft, from_file, "'from_file'");
	if (ca_file)
		broker->ca_file = read_host_file(draft, ca_file, "'ca_file'");
	if (requests)
		read_requests(draft, requests, broker);
	return broker;
}

int policy_broker_compare(const struct policy_broker *a, const struct policy_broker *b)
{
	int order;

	if (!a || !b)
		return !a - !b;
	order = strcmp(a->env, b->env) ?: strcmp(a->header, b->header);
	order = order ?: strcmp(a->from_file, b->from_file);
	order = order ?: strcmp(a->ca_file ?: "", b->ca_file ?: "");
	order = order ?: COMPARE(a->request_count, b->request_count);
	for (size_t i = 0; !order && i < a->request_count; i++)
		order = strcmp(a->requests[i], b->requests[i]);
	return order;
}
