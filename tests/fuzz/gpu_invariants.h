/* SPDX-License-Identifier: Apache-2.0 */
/* What holds for any text of sysfs, of NVIDIA's driver or of pci.ids. */
#pragma once

#include <sys/sysmacros.h>

#include "agent/gpu/parse.h"
#include "base/alloc.h"
#include "base/text.h"

static inline bool is_line_of(struct sysfs_text line, const char *text)
{
	return !strchr(line.text, '\n') && strstr(text, line.text);
}

static inline bool node_reads_back(const char *text)
{
	_cleanup_free_ char *written = NULL;
	dev_t node, again;

	if (!sysfs_parse_node(text, &node))
		return true;
	written = xasprintf("%u:%u\n", major(node), minor(node));
	return sysfs_parse_node(written, &again) && again == node;
}

/* As the value of a field, it gives its first line. Before one, it changes nothing. */
static inline bool fields_stay_apart(const char *text)
{
	_cleanup_free_ char *before = xasprintf("%s\nModel: \t H100\nModels: none\n", text);
	_cleanup_free_ char *inside = xasprintf("Model: x%.*s\n", (int)strcspn(text, "\n"), text);

	return is_line_of(nvidia_find_field(text, "Model"), text) &&
	       !strcmp(nvidia_find_field(before, "Model").text, "H100") &&
	       !strcmp(nvidia_find_field(inside, "Model").text,
	               sysfs_first_line(strchr(inside, 'x')).text);
}

/* Wherever it stands in the database, a name comes out escaped, and under its own vendor alone. */
static inline bool names_are_safe(const char *text)
{
	_cleanup_free_ char *line = xstrndup(text, strcspn(text, "\n")), *safe = text_escaped(line);
	_cleanup_free_ char *listed = xasprintf("10de  NVIDIA\n# a note\n\n\t2330  %s\n", line);
	_cleanup_free_ char *late = xasprintf("%s\n10de  NVIDIA\n\t2330  H100", text);
	_cleanup_free_ char *name = pci_ids_find(listed, 0x10de, 0x2330);
	_cleanup_free_ char *others = pci_ids_find(listed, 0x1002, 0x2330);
	_cleanup_free_ char *any = pci_ids_find(late, 0x10de, 0x2330);

	return name && !strcmp(name, safe) && !others && any && !strpbrk(any, "\n\r\033");
}

static inline bool gpu_text_is_read_soundly(const char *text)
{
	struct sysfs_text first = sysfs_first_line(text);

	return is_line_of(first, text) && text_starts_with(text, first.text) &&
	       node_reads_back(text) && fields_stay_apart(text) && names_are_safe(text);
}
