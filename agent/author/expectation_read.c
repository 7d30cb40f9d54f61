/* SPDX-License-Identifier: Apache-2.0 */
#include <ctype.h>

#include "agent/author/expectation.h"
#include "base/alloc.h"
#include "policy-compiler/git_terms.h"
#include "policy-compiler/node.h"
#include "policy-compiler/range.h"
#include "policy-compiler/values.h"
#include "schemas/address_text.h"

#define BIT_OF(ruling) (1u << (ruling))

static const struct word outcomes[] = {
	{ "allow", BIT_OF(RULING_ALLOW) },
	{ "audit", BIT_OF(RULING_AUDIT) },
	{ "approve", BIT_OF(RULING_APPROVE) },
	{ "deny", BIT_OF(RULING_DENY) },
	{ "kill", BIT_OF(RULING_KILL) },
	{ "blocked", BIT_OF(RULING_DENY) | BIT_OF(RULING_KILL) },
	{},
};

struct reader {
	struct draft *draft;
	struct arena *arena;
	struct buffer subject;
};

/* NULL for an absent key. The key and its value join the subject. */
static const char *read_text(struct reader *reader, const struct node *node, const char *key)
{
	_cleanup_free_ char *what = xasprintf("'%s'", key);
	const char *text = node_text(reader->draft, node, what);

	if (!node)
		return NULL;
	buffer_printf(&reader->subject, "%s%s %s", reader->subject.size ? ", " : "", key, text);
	return arena_string(reader->arena, text);
}

static bool read_flag(struct reader *reader, const struct node *node, const char *key)
{
	_cleanup_free_ char *what = xasprintf("'%s'", key);
	bool is_set = node_bool(reader->draft, node, what, false);

	if (is_set)
		buffer_printf(&reader->subject, "%s%s", reader->subject.size ? ", " : "", key);
	return is_set;
}

static void read_request(struct reader *reader, const struct node *node, struct expectation *out)
{
	char *method = (char *)read_text(reader, node, "request"), *target;
	_cleanup_buffer_ struct buffer path = {};
	const char *fault;
	size_t size;

	if (!method || reader->draft->failed)
		return;
	for (target = method; isalpha((unsigned char)*target) || *target == '-'; target++)
		*target = (char)toupper((unsigned char)*target);
	if (target == method || *target != ' ')
		return draft_fail(reader->draft, &node->place,
		                  "'request' is one method and one path, such as 'GET /v1/models'");
	*target++ = '\0';
	target += strspn(target, " ");
	size = strcspn(target, "?");
	fault = request_path_normalise(target, size, &path);
	if (fault)
		return draft_fail(reader->draft, &node->place, "the path %s", fault);
	out->method = method;
	out->path = arena_string(reader->arena, path.data);
	out->query = target + size + (target[size] == '?');
}

static void read_git(struct reader *reader, const struct node *repository, const struct node *push,
                     struct expectation *out)
{
	const char *name = read_text(reader, repository, "repository");
	char spelled[GIT_NAME_MAX + 1];

	out->ref = read_text(reader, push, "push");
	if (name && git_repository_spell(name, strlen(name), spelled))
		out->repository = arena_string(reader->arena, spelled);
	else if (name)
		draft_fail(reader->draft, &repository->place,
		           "'repository' names one, such as acme/site");
	if (out->ref && !git_ref_is_valid(out->ref))
		draft_fail(reader->draft, &push->place,
		           "'push' is one whole ref, such as refs/heads/main");
}

static void read_name(struct reader *reader, const struct node *node, struct question *out)
{
	char name[NAME_SIZE];

	if (read_text(reader, node, "name") &&
	    NODE_PARSE(reader->draft, node, "'name'", policy_parse_name, name))
		out->name = arena_string(reader->arena, name);
}

static const char *fault_of(struct expectation *test)
{
	const struct question *asked = &test->question;
	int brokered = !!test->method + !!test->repository + !!test->tool;

	test->port = HTTPS_PORT;
	if (asked->port && policy_parse_port(asked->port, &test->port, NULL) < 0)
		return "'port' is one number from 1 to 65535";
	if (asked->ip && !address_parse(asked->ip, &(struct address){}))
		return "'ip' is one IPv4 or IPv6 address";
	if (asked->protocol && strcasecmp(asked->protocol, "tcp") != 0 &&
	    strcasecmp(asked->protocol, "udp") != 0)
		return "'protocol' is tcp or udp";
	if (test->ref && !test->repository)
		return "'push' goes with 'repository'";
	if (brokered > 1)
		return "give only one of 'request', 'repository' and 'tool'";
	if (brokered && (!asked->name || asked->ip || asked->protocol || asked->proxy))
		return "'request', 'repository' and 'tool' go with 'name', and not with 'ip', "
		       "'protocol' or 'proxy'";
	if (asked->inbound && (asked->name || asked->ip || !asked->port))
		return "'inbound' goes with 'port', and not with 'name' or 'ip'";
	if (asked->proxy && (!asked->name == !asked->ip || asked->protocol))
		return "'proxy' goes with either 'name' or 'ip', and not with 'protocol'";
	if (!asked->file == !(asked->name || asked->ip || asked->inbound))
		return "a test is about one thing: 'name' or 'ip', 'inbound', or 'file'";
	if (asked->file && (asked->port || asked->protocol || asked->narrowed))
		return "'file' does not go with 'port', 'protocol' or 'narrowed'";
	if (!asked->file && (asked->write || asked->exec))
		return "'write' and 'exec' go with 'file'";
	return test->rulings ? NULL
	                     : "'expect' is missing: allow, audit, approve, deny, kill or blocked";
}

static void read_test(struct reader *reader, const struct node *node, struct expectation *out)
{
	const struct node *name = NULL, *ip = NULL, *port = NULL, *protocol = NULL, *proxy = NULL;
	const struct node *inbound = NULL, *narrowed = NULL, *phase = NULL, *file = NULL;
	const struct node *write = NULL, *exec = NULL, *request = NULL, *repository = NULL;
	const struct node *push = NULL, *tool = NULL, *expect = NULL, *about = NULL;
	struct question *question = &out->question;
	struct draft *draft = reader->draft;
	const char *fault;

	NODE_FIELDS(draft, node, "a test", { "name", &name }, { "ip", &ip }, { "port", &port },
	            { "protocol", &protocol }, { "proxy", &proxy }, { "inbound", &inbound },
	            { "narrowed", &narrowed }, { "phase", &phase }, { "file", &file },
	            { "write", &write }, { "exec", &exec }, { "request", &request },
	            { "repository", &repository }, { "push", &push }, { "tool", &tool },
	            { "expect", &expect }, { "about", &about });
	buffer_truncate(&reader->subject, 0);
	out->place = node->place;
	read_name(reader, name, question);
	question->ip = read_text(reader, ip, "ip");
	question->inbound = read_flag(reader, inbound, "inbound");
	question->port = read_text(reader, port, "port");
	question->protocol = read_text(reader, protocol, "protocol");
	question->proxy = read_flag(reader, proxy, "proxy");
	question->file = read_text(reader, file, "file");
	question->write = read_flag(reader, write, "write");
	question->exec = read_flag(reader, exec, "exec");
	read_request(reader, request, out);
	read_git(reader, repository, push, out);
	out->tool = read_text(reader, tool, "tool");
	question->narrowed = read_flag(reader, narrowed, "narrowed");
	out->phase = read_text(reader, phase, "phase");
	out->subject = arena_string(reader->arena, reader->subject.data ?: "");
	out->about = about ? arena_string(reader->arena, node_text(draft, about, "'about'")) : NULL;
	out->rulings = node_word(draft, expect, "'expect'", outcomes, 0);
	for (const struct word *word = outcomes; word->text; word++)
		if (word->value == out->rulings)
			out->expected = word->text;
	fault = fault_of(out);
	if (fault)
		draft_fail(draft, &node->place, "%s", fault);
}

static void read_file(struct reader *reader, const struct node *root, struct expectations *out)
{
	const struct node *version = NULL, *tests = NULL;
	struct draft *draft = reader->draft;
	struct node_list list;

	draft_read_version(draft, root);
	NODE_FIELDS(draft, root, "a file of tests", { "version", &version }, { "tests", &tests });
	list = node_list(draft, tests);
	if (!version)
		draft_fail(draft, &root->place,
		           "'version' is missing; start the file with 'version: 1'");
	if (!list.count)
		draft_fail(draft, &root->place, "there is nothing under 'tests'");
	for (size_t i = 0; i < list.count && !draft->failed; i++)
		read_test(reader, list.items[i], ARRAY_PUSH(out->items, out->count));
}

int expectations_parse(const char *file, struct buffer *text, struct expectations *out,
                       struct error *err)
{
	struct draft draft;
	struct reader reader = { .draft = &draft, .arena = &out->arena };
	const struct node *root;
	bool failed;

	draft_init(&draft, err);
	root = document_parse(&draft, file, text);
	if (root)
		read_file(&reader, root, out);
	failed = draft.failed;
	buffer_free(&reader.subject);
	draft_free(&draft);
	return failed ? -EINVAL : 0;
}

void expectations_free(struct expectations *expectations)
{
	free(expectations->items);
	arena_free(&expectations->arena);
}
