/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/gpu/parse.h"

#include <sys/sysmacros.h>

#include "base/alloc.h"
#include "base/text.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"

/* Moves past from one to `most` digits, and the character that has to follow them. */
static bool take_hex(const char **at, size_t most, char end, unsigned long *out)
{
	size_t length = strspn(*at, HEX_DIGITS);

	if (!length || length > most || (*at)[length] != end)
		return false;
	*out = strtoul(*at, NULL, 16);
	*at += length + 1;
	return true;
}

int pci_parse_address(const char *text, struct pci_address *out, struct error *err)
{
	bool has_domain = strchr(text, ':') != strrchr(text, ':');
	unsigned long domain = 0, bus, slot, function;
	const char *at = text;

	if ((has_domain && !take_hex(&at, 8, ':', &domain)) || !take_hex(&at, 2, ':', &bus) ||
	    !take_hex(&at, 2, '.', &slot) || !take_hex(&at, 1, '\0', &function) || slot > 0x1f ||
	    function > 7)
		return error_set(
			err, EINVAL,
			"'%.80s' is not a PCI address such as 0000:17:00.0; `corpoclaw gpu "
			"list` shows them",
			text);
	snprintf(out->text, sizeof(out->text), "%04x:%02x:%02x.%x", (unsigned int)domain,
	         (unsigned char)bus, (unsigned char)slot, (unsigned int)function);
	return 0;
}

struct sysfs_text sysfs_first_line(const char *text)
{
	struct sysfs_text line;

	snprintf(line.text, sizeof(line.text), "%.*s", (int)strcspn(text, "\n"), text);
	return line;
}

bool sysfs_parse_node(const char *text, dev_t *out)
{
	char *colon;
	unsigned long major = strtoul(text, &colon, 10);

	if (*colon != ':')
		return false;
	*out = makedev(major, strtoul(colon + 1, NULL, 10));
	return true;
}

static const char *next_line(const char *line)
{
	const char *end = strchrnul(line, '\n');

	return end + !!*end;
}

struct sysfs_text nvidia_find_field(const char *text, const char *field)
{
	size_t length = strlen(field);
	const char *value = "";

	for (const char *line = text; *line; line = next_line(line))
		if (!strncmp(line, field, length) && line[length] == ':')
			value = line + length + 1;
	return sysfs_first_line(value + strspn(value, " \t"));
}

/* A vendor's line is followed by one for each device, indented by a tab. */
char *pci_ids_find(const char *text, unsigned int vendor, unsigned int device)
{
	_cleanup_free_ char *heading = xasprintf("%04x  ", vendor);
	_cleanup_free_ char *entry = xasprintf("\t%04x  ", device);
	struct buffer name = {};
	bool is_vendors = false;

	for (const char *line = text; *line; line = next_line(line)) {
		if (!strchr("\n\t#", *line)) {
			is_vendors = text_starts_with(line, heading);
		} else if (is_vendors && text_starts_with(line, entry)) {
			line += strlen(entry);
			text_escape(&name, line, strcspn(line, "\n"));
			return buffer_take(&name);
		}
	}
	return NULL;
}
