/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/git/updates.h"

#include "agent/broker/git/pkt_line.h"
#include "base/alloc.h"
#include "policy-compiler/git_terms.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"

static bool has_control_bytes(const char *text)
{
	for (; *text; text++)
		if ((unsigned char)*text < ' ' || *text == 0x7f)
			return true;
	return false;
}

static const char *read_capabilities(struct updates *updates, char *list)
{
	bool named_format = false;

	if (has_control_bytes(list))
		return "its capabilities hold a control character";
	updates->id_size = SHA1_ID_SIZE;
	for (const char *word; (word = strsep(&list, " "));) {
		updates->wants_report |=
			!strcmp(word, "report-status") || !strcmp(word, "report-status-v2");
		updates->wants_side_band |= !strcmp(word, "side-band-64k");
		updates->has_options |= !strcmp(word, "push-options");
		if (!text_starts_with(word, "object-format"))
			continue;
		if (named_format)
			return "it names two object formats";
		named_format = true;
		if (!strcmp(word, "object-format=sha256"))
			updates->id_size = SHA256_ID_SIZE;
		else if (strcmp(word, "object-format=sha1") != 0)
			return "its object format is neither sha1 nor sha256";
	}
	return NULL;
}

static const char *read_command(struct updates *updates, const char *line)
{
	size_t step = 2 * updates->id_size + 1;
	struct ref_update update = {};

	if (strlen(line) <= 2 * step || line[step - 1] != ' ' || line[2 * step - 1] != ' ' ||
	    !object_id_parse(line, updates->id_size, &update.old) ||
	    !object_id_parse(line + step, updates->id_size, &update.new))
		return "a command is not 'OLD NEW REF'";
	if (!git_ref_is_valid(line + 2 * step))
		return "a ref's name is not valid";
	update.ref = xstrdup(line + 2 * step);
	*ARRAY_PUSH(updates->items, updates->count) = update;
	return NULL;
}

/* A signed push has each twice. */
static const char *read_option(struct updates *updates, const char *option)
{
	for (size_t i = 0; i < updates->options.count; i++)
		if (!strcmp(updates->options.items[i], option))
			return NULL;
	if (updates->options.count == PUSH_OPTIONS_MAX)
		return "it has too many push options";
	strings_add(&updates->options, xstrdup(option));
	return NULL;
}

static const char *read_first(struct updates *updates, const char *line, char *capabilities)
{
	const char *fault;

	if (text_starts_with(line, "shallow ") && !capabilities) {
		line += strlen("shallow ");
		if (line[strspn(line, "0123456789abcdef")] ||
		    (strlen(line) != 2 * SHA1_ID_SIZE && strlen(line) != 2 * SHA256_ID_SIZE))
			return "a shallow line names no commit";
		strings_add(&updates->shallows, xstrdup(line));
		return NULL;
	}
	fault = read_capabilities(updates, capabilities ?: (char[]){ "" });
	if (fault)
		return fault;
	updates->part = strcmp(line, "push-cert") ? UPDATES_COMMANDS : UPDATES_CERT_HEADERS;
	return updates->part == UPDATES_COMMANDS ? read_command(updates, line) : NULL;
}

/* Servers differ on where a certificate's commands begin and end, so no other line may pass for
 * one. */
static const char *read_certificate(struct updates *updates, const char *line)
{
	bool in_commands = updates->part == UPDATES_CERT_COMMANDS;

	if (!strcmp(line, "push-cert-end")) {
		if (updates->part != UPDATES_CERT_SIGNATURE)
			return "its certificate has no signature";
		updates->part = UPDATES_CERT_ENDED;
	} else if (in_commands && text_starts_with(line, "-----BEGIN ")) {
		updates->part = UPDATES_CERT_SIGNATURE;
	} else if (in_commands) {
		return read_command(updates, line);
	} else if (strspn(line, HEX_DIGITS) >= 2 * SHA1_ID_SIZE && strchr(line, ' ')) {
		return "its certificate has a command out of place";
	} else if (text_starts_with(line, "push-option ")) {
		return read_option(updates, line + strlen("push-option "));
	} else if (updates->part == UPDATES_CERT_HEADERS && !*line) {
		updates->part = UPDATES_CERT_COMMANDS;
	}
	return NULL;
}

static bool is_in_certificate(const struct updates *updates)
{
	return updates->part >= UPDATES_CERT_HEADERS && updates->part <= UPDATES_CERT_SIGNATURE;
}

static const char *read_line(struct updates *updates, struct pkt pkt)
{
	_cleanup_buffer_ struct buffer copy = {};
	bool has_newline = pkt.size && pkt.text[pkt.size - 1] == '\n';
	char *line, *rest = NULL;

	buffer_append(&copy, pkt.text, pkt.size - has_newline);
	buffer_extend(&copy, 0);
	line = copy.data;
	if (strlen(line) < copy.size)
		rest = line + strlen(line) + 1;
	if (has_control_bytes(line) ||
	    (rest && (updates->part != UPDATES_START || rest + strlen(rest) != line + copy.size)))
		return "a line holds a control character";
	if (is_in_certificate(updates))
		return has_newline ? read_certificate(updates, line)
		                   : "a line of its certificate has no end";
	switch (updates->part) {
	case UPDATES_START:
		return read_first(updates, line, rest);
	case UPDATES_COMMANDS:
		return read_command(updates, line);
	case UPDATES_OPTIONS:
		return read_option(updates, line);
	default:
		return "something follows its certificate";
	}
}

static const char *read_flush(struct updates *updates)
{
	if (is_in_certificate(updates))
		return "its certificate is cut short";
	updates->part = updates->has_options && updates->part != UPDATES_OPTIONS ? UPDATES_OPTIONS
	                                                                         : UPDATES_WHOLE;
	return NULL;
}

const char *updates_read(struct updates *updates, const char *data, size_t size)
{
	while (updates->part != UPDATES_WHOLE && updates->size < size) {
		struct pkt pkt;
		int length = pkt_read(data + updates->size, size - updates->size, &pkt);
		const char *fault;

		if (length <= 0)
			return length ? "it is not made of pkt-lines" : NULL;
		updates->size += length;
		if (updates->size > UPDATES_SIZE_MAX)
			return "its commands take more than 1 MiB; push fewer refs at once";
		fault = pkt.text ? read_line(updates, pkt) : read_flush(updates);
		if (fault)
			return fault;
	}
	return NULL;
}

bool updates_need_pack(const struct updates *updates)
{
	for (size_t i = 0; i < updates->count; i++)
		if (!object_id_is_zero(&updates->items[i].new))
			return true;
	return false;
}

void updates_write_refusal(const struct updates *updates, const char *otherwise, struct buffer *out)
{
	_cleanup_buffer_ struct buffer report = {};

	pkt_printf(&report, "unpack ok\n");
	for (size_t i = 0; i < updates->count; i++)
		pkt_printf(&report, "ng %s corpoclaw: %s\n", updates->items[i].ref,
		           updates->items[i].refusal ?: otherwise);
	buffer_printf(&report, PKT_FLUSH);
	if (!updates->wants_side_band)
		return buffer_append(out, report.data, report.size);
	pkt_append_band(out, 1, report.data, report.size);
	buffer_printf(out, PKT_FLUSH);
}

void updates_free(struct updates *updates)
{
	for (size_t i = 0; i < updates->count; i++)
		free(updates->items[i].ref);
	free(updates->items);
	strings_free(&updates->options);
	strings_free(&updates->shallows);
	*updates = (struct updates){};
}
