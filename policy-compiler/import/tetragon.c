/* SPDX-License-Identifier: Apache-2.0 */
/*
 * TracingPolicy: hooks in the kernel, each with selectors. A condition that has no counterpart is
 * dropped, which makes a blocking selector cover more and never less.
 */
#include "policy-compiler/import/tetragon.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/text.h"

#define MAY_WRITE_OR_APPEND 0xa

/* An LSM hook goes by its function's name without "security_". */
static const struct hook hooks[] = {
	{ "file_permission", HOOK_OPEN, 0, 1, MAY_WRITE_OR_APPEND },
	{ "file_open", HOOK_OPEN, 0, NO_ARGUMENT, 0 },
	{ "fd_install", HOOK_OPEN, 1, NO_ARGUMENT, 0 },
	{ "sys_open", HOOK_OPEN, 0, 1, O_ACCMODE },
	{ "sys_openat", HOOK_OPEN, 1, 2, O_ACCMODE },
	{ "sys_openat2", HOOK_OPEN, 1, NO_ARGUMENT, 0 },
	{ "mmap_file", HOOK_MAP, 0, 1, PROT_WRITE },
	{ "path_truncate", HOOK_CHANGE, 0, NO_ARGUMENT, 0 },
	{ "file_truncate", HOOK_CHANGE, 0, NO_ARGUMENT, 0 },
	{ "path_chmod", HOOK_CHANGE, 0, NO_ARGUMENT, 0 },
	{ "path_chown", HOOK_CHANGE, 0, NO_ARGUMENT, 0 },
	{ "sys_write", HOOK_CHANGE, 0, NO_ARGUMENT, 0 },
	{ "sys_unlinkat", HOOK_CHANGE, 1, NO_ARGUMENT, 0 },
	{ "bprm_check", HOOK_EXEC, 0, NO_ARGUMENT, 0 },
	{ "bprm_check_security", HOOK_EXEC, 0, NO_ARGUMENT, 0 },
	{ "bprm_creds_for_exec", HOOK_EXEC, 0, NO_ARGUMENT, 0 },
	{ "bprm_creds_from_file", HOOK_EXEC, 1, NO_ARGUMENT, 0 },
	{ "sys_execve", HOOK_EXEC, 0, NO_ARGUMENT, 0 },
	{ "sys_execveat", HOOK_EXEC, 1, NO_ARGUMENT, 0 },
	{ "kernel_module_request", HOOK_MODULE, NO_ARGUMENT, NO_ARGUMENT, 0 },
	{ "kernel_read_file", HOOK_MODULE, 1, NO_ARGUMENT, 0 },
	{ "kernel_load_data", HOOK_MODULE, 0, NO_ARGUMENT, 0 },
	{ "do_init_module", HOOK_MODULE, NO_ARGUMENT, NO_ARGUMENT, 0 },
	{ "sys_init_module", HOOK_MODULE, NO_ARGUMENT, NO_ARGUMENT, 0 },
	{ "sys_finit_module", HOOK_MODULE, NO_ARGUMENT, NO_ARGUMENT, 0 },
	{ "tcp_connect", HOOK_TCP, 0, NO_ARGUMENT, 0 },
	{ "ip_output", HOOK_PACKET, 2, NO_ARGUMENT, 0 },
	{ "ip6_output", HOOK_PACKET, 2, NO_ARGUMENT, 0 },
	{ "socket_connect", HOOK_CONNECT, 1, NO_ARGUMENT, 0 },
};

static const struct hook *find_hook(const char *name, bool syscall)
{
	static const char *const prefixes[] = { "security_", "__x64_", "__arm64_", "__ia32_" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (text_starts_with(name, prefixes[i]))
			name += strlen(prefixes[i]);
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
		if (!strcmp(name, hooks[i].name) ||
		    (syscall && text_starts_with(hooks[i].name, "sys_") &&
		     !strcmp(name, hooks[i].name + strlen("sys_"))))
			return &hooks[i];
	return NULL;
}

static bool is_about_flows(const struct hook *hook)
{
	return hook && hook->kind >= HOOK_TCP;
}

static void block(struct job *job, const struct probe *probe, struct selector *selector,
                  const struct exceptions *exceptions)
{
	const struct hook *hook = probe->hook;

	if (!hook)
		return job_note(
			job, IMPORT_WEAKER, selector->node->place,
			"this blocks at '%.80s', for which a policy has no rule; keep it in "
			"Tetragon",
			probe->name);
	if (hook->kind == HOOK_MODULE) {
		tetragon_block_modules(job, hook, selector);
		return;
	}
	if (is_about_flows(hook) ? !tetragon_block_flows(job, hook, selector, exceptions)
	                         : !tetragon_block_paths(job, hook, selector))
		return;
	if (selector->filter)
		job_note(job, IMPORT_STRICTER, selector->filter->place,
		         "%s: a rule holds for every process in the sandbox", selector->filter_key);
	for (size_t i = 0; i < selector->condition_count; i++)
		if (!selector->conditions[i].used)
			job_note(job, IMPORT_STRICTER, selector->conditions[i].node->place,
			         "the rule holds whether or not this '%.40s' does",
			         selector->conditions[i].relation);
}

static void read_probe(struct job *job, const struct node *node, struct probe probe, bool in_kernel)
{
	const struct node *name = NULL, *arguments = NULL, *selectors = NULL, *syscall = NULL,
			  *other;
	struct exceptions exceptions = {};
	const struct node *observer = NULL;
	bool blocks = false;

	NODE_FIELDS(&job->draft, node, "a hook", { "call", &name }, { "hook", &name },
	            { "event", &name }, { "path", &name }, { "args", &arguments },
	            { "selectors", &selectors }, { "syscall", &syscall }, { "return", &other },
	            { "returnArg", &other }, { "returnArgAction", &other }, { "message", &other },
	            { "tags", &other }, { "data", &other }, { "ignore", &other },
	            { in_kernel ? NULL : "subsystem", &other }, { "raw", &other },
	            { "symbols", &other }, { "offsets", &other }, { "addrs", &other },
	            { "refCtrOffsets", &other }, { "btfPath", &other }, { "binaryDigests", &other },
	            { "provider", &other }, { "name", &other });
	probe.name = job_text(job, name, "a hook");
	if (in_kernel)
		probe.hook =
			find_hook(probe.name, node_bool(&job->draft, syscall, "'syscall'", true));
	probe.arguments = job_list(job, arguments, "args");
	FOR_EACH(argument, probe.arguments)
		NODE_FIELDS(&job->draft, argument, "an argument", { "index", &other },
		            { "type", &other }, { "resolve", &other }, { "source", &other },
		            { "label", &other }, { "sizeArgIndex", &other },
		            { "returnCopy", &other }, { "maxData", &other }, { "btfType", &other },
		            { "btfTypeModule", &other });
	FOR_EACH(item, job_list(job, selectors, "selectors")) {
		struct selector selector = tetragon_read_selector(job, &probe, item);

		if (selector.blocks && observer && !is_about_flows(probe.hook))
			job_note(job, IMPORT_STRICTER, observer->place,
			         "what this matches is no exception to the selectors after it");
		if (selector.blocks)
			block(job, &probe, &selector, &exceptions);
		else if (is_about_flows(probe.hook))
			tetragon_except_flows(job, probe.hook, &selector, &exceptions);
		observer = selector.blocks ? observer : item;
		blocks |= selector.blocks;
		free(selector.conditions);
	}
	if (!blocks || observer)
		job_note(job, IMPORT_LEFT_OUT, (blocks ? observer : node)->place,
		         "reporting '%.80s'%s: a policy has no rule that only reports", probe.name,
		         probe.enforces ? "" : ", as policy-mode is monitor");
	free(exceptions.items);
}

void import_tetragon(struct job *job, const struct source *source)
{
	static const char *const keys[] = { "kprobes",     "lsmhooks", "fentries",
		                            "tracepoints", "uprobes",  "usdts" };
	const struct node *lists[ARRAY_SIZE(keys)] = {}, *scopes[3] = {}, *options = NULL, *other;
	struct probe probe = { .enforces = true };

	NODE_FIELDS(&job->draft, source->spec, "'spec'", { keys[0], &lists[0] },
	            { keys[1], &lists[1] }, { keys[2], &lists[2] }, { keys[3], &lists[3] },
	            { keys[4], &lists[4] }, { keys[5], &lists[5] }, { "options", &options },
	            { "selectorsMacros", &probe.macros }, { "containerSelector", &scopes[0] },
	            { "hostSelector", &scopes[1] }, { "nodeSelector", &scopes[2] },
	            { "podSelector", &other }, { "lists", &other }, { "enforcers", &other },
	            { "killers", &other }, { "loader", &other });
	for (size_t i = 0; i < ARRAY_SIZE(scopes); i++)
		if (filled(scopes[i]))
			job_note(job, IMPORT_STRICTER, scopes[i]->place,
			         "this selector is dropped: a policy holds for a whole sandbox");
	FOR_EACH(option, job_list(job, options, "options")) {
		const struct node *name = NULL, *value = NULL;

		NODE_FIELDS(&job->draft, option, "an option", { "name", &name },
		            { "value", &value });
		if (!strcmp(job_text(job, name, "'name'"), "policy-mode"))
			probe.enforces =
				!text_starts_with(job_text(job, value, "'value'"), "monitor");
		else
			job_note(job, IMPORT_LEFT_OUT, option->place,
			         "an option of Tetragon's own");
	}
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		FOR_EACH(node, job_list(job, lists[i], keys[i]))
			read_probe(job, node, probe, i < 3);
}
