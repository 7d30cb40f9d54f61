/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/help.h"

#include <unistd.h>

#include "agent/cli/colour.h"
#include "base/alloc.h"
#include "base/strings.h"
#include "base/text.h"

#define BORROWED_MAX 3

#define EACH_EXAMPLE(example)                                                        \
	for (const struct cli_example *const *table = cli_examples; *table; table++) \
		for (const struct cli_example *(example) = *table; (example)->command; (example)++)

char *help_list_commands(const char *prefix, const struct cli_command *commands)
{
	const char *command = strchr(prefix, ' ') ?: "";
	struct buffer usage = {};

	buffer_printf(&usage, "Usage: %s [--state-dir DIR] COMMAND [--help] ...\n%s", prefix,
	              commands->run ? "\n" : "");
	for (; commands->name; commands++) {
		if (!commands->run)
			buffer_printf(&usage, "\n%s:\n", commands->summary);
		else if (commands->summary)
			buffer_printf(&usage, "  %-10s  %s\n", commands->name, commands->summary);
	}
	buffer_printf(&usage,
	              "\n`corpoclaw help%s COMMAND` has a command's options and examples.\n",
	              command);
	return buffer_take(&usage);
}

/* What follows `command` in the example's, or NULL if that is no subcommand of it. */
static const char *subcommand_of(const struct cli_example *example, const char *command)
{
	size_t length = strlen(command);

	if (!text_starts_with(example->command, command) || example->command[length] != ' ')
		return NULL;
	return example->command + length + 1;
}

static void print_example(FILE *stream, const struct cli_example *example, bool first)
{
	int fd = fileno(stream);

	if (first)
		fprintf(stream, "\nExamples:\n");
	fprintf(stream, "  %s# %s%s\n  $ %s\n", colour_on(fd, COLOUR_FAINT), example->purpose,
	        colour_off(fd), example->line);
}

void help_print(FILE *stream, const char *command, const char *usage)
{
	const char *previous = "";
	size_t own = 0, borrowed = 0;

	fputs(usage, stream);
	EACH_EXAMPLE(example)
		if (!strcmp(example->command, command))
			print_example(stream, example, !own++);
	EACH_EXAMPLE(example) {
		if (!own && borrowed < BORROWED_MAX && subcommand_of(example, command) &&
		    strcmp(example->command, previous) != 0)
			print_example(stream, example, !borrowed++);
		previous = example->command;
	}
}

/* The one that the word begins, or else the one that it is a misspelling of, or NULL. */
static const char *likeliest(const char *word, const char *const *known)
{
	const char *begun = NULL;
	size_t count = 0;

	for (const char *const *name = known; *word && *name; name++) {
		if (text_starts_with(*name, word)) {
			begun = *name;
			count++;
		}
	}
	return count == 1 ? begun : text_nearest(word, known);
}

int cli_refuse_word(const char *kind, const char *word, const char *const *known)
{
	const char *meant = likeliest(word, known);
	_cleanup_buffer_ struct buffer all = {};

	for (size_t i = 0; known[i]; i++)
		buffer_printf(&all, "%s%s", i ? ", " : "", known[i]);
	if (meant)
		return cli_fail(EXIT_BAD_INPUT,
		                "unknown %s '%s'; did you mean '%s'? The choices are %s", kind,
		                word, meant, all.data);
	return cli_fail(EXIT_BAD_INPUT, "unknown %s '%s'; the choices are %s", kind, word,
	                all.data);
}

/* As "'log verify' or 'token verify'". Every command has an example, so those name them all. */
static void list_homes(const char *word, struct buffer *out)
{
	const char *previous = "";

	EACH_EXAMPLE(example) {
		const char *last = strrchr(example->command, ' ');

		if (last && !strcmp(last + 1, word) && strcmp(example->command, previous) != 0)
			buffer_printf(out, "%s'%s'", out->size ? " or " : "", example->command);
		previous = example->command;
	}
}

int help_refuse_command(const char *command, const char *word, const struct cli_command *commands)
{
	_cleanup_(strings_free) struct strings names = {};
	_cleanup_buffer_ struct buffer meant = {};
	const char *nearest;

	for (; commands->name; commands++)
		if (commands->run && commands->summary)
			strings_add(&names, xstrdup(commands->name));
	strings_add(&names, xstrdup("help"));
	nearest = likeliest(word, strings_list(&names));
	if (!*command)
		list_homes(word, &meant);
	if (nearest && !meant.size)
		buffer_printf(&meant, "'%s'", nearest);
	if (meant.size)
		return cli_fail(EXIT_BAD_INPUT, "unknown command '%s'; did you mean %s?", word,
		                meant.data);
	return cli_fail(EXIT_BAD_INPUT, "unknown command '%s'; see `corpoclaw%s%s --help`", word,
	                *command ? " " : "", command);
}

int help_refuse_option(int status, const char *word, const struct option *options)
{
	_cleanup_free_ char *given = xstrndup(word, strcspn(word, "="));
	_cleanup_(strings_free) struct strings names = {};
	const char *name = given + strspn(given, "-"), *nearest;
	_cleanup_buffer_ struct buffer begun = {};

	for (; options->name; options++) {
		if (name == given + 2 && !strcmp(options->name, name))
			return cli_fail(status, "%s takes no value", given);
		if (name == given + 2 && *name && text_starts_with(options->name, name))
			buffer_printf(&begun, "%s'--%s'", begun.size ? " or " : "", options->name);
		strings_add(&names, xstrdup(options->name));
	}
	nearest = likeliest(name, strings_list(&names));
	if (nearest && !begun.size)
		buffer_printf(&begun, "'--%s'", nearest);
	if (begun.size)
		return cli_fail(status, "unknown option '%s'; did you mean %s?", given, begun.data);
	return cli_fail(status, "unknown option '%s'; see --help", given);
}
