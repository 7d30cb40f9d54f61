/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Preloaded, it answers writes to the tree of tests/rig/pci.py as the kernel's PCI bus would. Each
 * is a line in `steps`. One whose line starts with the text in `fail` fails. `crash` holds "N PID":
 * the writer and that process die at moment N, where 1 is before the first write and 2 after it.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BUS "/sys/bus/pci"

struct text {
	char text[PATH_MAX];
};

static struct text join(const char *a, const char *b, const char *c)
{
	struct text path;

	if (snprintf(path.text, sizeof(path.text), "%s/%s%s%s", a, b, *c ? "/" : "", c) < 0)
		abort();
	return path;
}

static struct text load(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct text file = {};

	if (fd >= 0 && read(fd, file.text, sizeof(file.text) - 1) > 0)
		file.text[strcspn(file.text, "\n")] = '\0';
	if (fd >= 0)
		close(fd);
	return file;
}

static void store(const char *path, const char *mode, const char *line)
{
	FILE *file = fopen(path, mode);

	if (!file)
		abort();
	fprintf(file, "%s\n", line);
	fclose(file);
}

static struct text driver_of(const char *address)
{
	struct text target = {}, name = {};

	if (readlink(join(BUS "/devices", address, "driver").text, target.text, PATH_MAX - 1) > 0)
		snprintf(name.text, sizeof(name.text), "%s", basename(target.text));
	return name;
}

static void pass_moment(void)
{
	struct text plan = load(BUS "/crash");
	char *rest, next[64];
	long left = strtol(plan.text, &rest, 10), other = strtol(rest, NULL, 10);

	if (!left)
		return;
	snprintf(next, sizeof(next), "%ld %ld", left - 1, other);
	store(BUS "/crash", "we", next);
	if (left > 1)
		return;
	if (other > 1)
		kill((pid_t)other, SIGKILL);
	raise(SIGKILL);
}

static int bind_driver(const char *driver, const char *address)
{
	struct text wanted = load(join(BUS "/devices", address, "driver_override").text);

	if (!strcmp(wanted.text, "(null)"))
		wanted = load(join(BUS "/devices", address, "matches").text);
	if (strcmp(wanted.text, driver) != 0)
		return ENODEV;
	return symlink(join(BUS "/drivers", driver, "").text,
	               join(BUS "/devices", address, "driver").text) < 0
	               ? EBUSY
	               : 0;
}

/* Returns an errno. `owner` is the device or the driver whose file it is. */
static int react(const char *owner, const char *file, const char *value)
{
	if (!strcmp(file, "bind"))
		return bind_driver(owner, value);
	if (!strcmp(file, "unbind"))
		return strcmp(driver_of(value).text, owner) != 0 ||
		                       unlink(join(BUS "/devices", value, "driver").text) < 0
		               ? ENODEV
		               : 0;
	if (!strcmp(file, "driver_override"))
		store(join(BUS "/devices", owner, file).text, "we", *value ? value : "(null)");
	else if (strncmp(file, "reset", strlen("reset")) != 0)
		return EACCES;
	return 0;
}

static int answer(char *path, char *value)
{
	char *file = strrchr(path, '/'), step[512];
	struct text failing = load(BUS "/fail");
	int error;

	*file++ = '\0';
	value[strcspn(value, "\n")] = '\0';
	snprintf(step, sizeof(step), "%.100s %.100s %.100s", file, basename(path), value);
	pass_moment();
	if (*failing.text && !strncmp(step, failing.text, strlen(failing.text)))
		return EIO;
	error = react(basename(path), file, value);
	if (!error)
		store(BUS "/steps", "ae", step);
	pass_moment();
	return error;
}

/* What file_printf() calls, in a build with and without _FORTIFY_SOURCE. */
#pragma GCC visibility push(default)
int print(int fd, const char *format, va_list arguments) __asm__("vdprintf")
	__attribute__((format(printf, 2, 0)));
int print_checked(int fd, int level, const char *format,
                  va_list arguments) __asm__("__vdprintf_chk")
	__attribute__((format(printf, 3, 0)));
#pragma GCC visibility pop

int print(int fd, const char *format, va_list arguments)
{
	char link[32], path[PATH_MAX] = "", *text;
	int size = vasprintf(&text, format, arguments);

	if (size < 0)
		return -1;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) < 0 || strncmp(path, BUS "/", sizeof(BUS)) != 0)
		size = (int)write(fd, text, size);
	else if ((errno = answer(path, text)))
		size = -1;
	free(text);
	return size;
}

int print_checked(int fd, __attribute__((unused)) int level, const char *format, va_list arguments)
{
	return print(fd, format, arguments);
}
