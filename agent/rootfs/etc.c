/* SPDX-License-Identifier: Apache-2.0 */
/* /etc: who and where the sandbox is, and the few host entries that programs need. */
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/sendfile.h>

#include "agent/rootfs/builder.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"

#define ACCOUNTS_SIZE_MAX (1u << 20)

/* Patterns for names in /etc. None of these holds credentials, or says much about the host. */
static const char *const harmless_names[] = {
	"alternatives",
	"ld.so.cache",
	"ld.so.conf",
	"localtime",
	"timezone",
	"os-release",
	"debian_version",
	"lsb-release",
	"protocols",
	"services",
	"mime.types",
	"magic",
	"inputrc",
	"terminfo",
	"locale.alias",
	"shells",
	"gai.conf",
	"fonts",
	"python3*",
	"java",
	"java-*",
	"perl",
	"gnutls",
	"crypto-policies",
	"manpath.config",
	"groff",
	"R",
	"ca-certificates",
};

/* Their neighbours are private keys, and settings with passwords. */
static const char *const harmless_paths[] = {
	"ssl/certs",     "ssl/cert.pem",     "ssl/openssl.cnf",     "pki/ca-trust",
	"pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "maven/m2.conf",
	"maven/logging", "vim/vimrc",
};

/* Copying a small file is cheaper than one more mount in each of the runtime's namespaces. */
static int copy_file(int from, const struct stat *status, int to_dir, const char *name)
{
	_cleanup_close_ int to =
		openat(to_dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	return to < 0 || sendfile(to, from, NULL, status->st_size) < 0 ? -errno : 0;
}

static int show_entry(struct builder *builder, int host_etc, int etc, const char *name)
{
	_cleanup_free_ char *path = xasprintf("/etc/%s", name);
	_cleanup_close_ int fd = -1;
	const char *slash = strrchr(name, '/');
	char target[PATH_MAX] = "";
	struct stat status;

	if (fstatat(host_etc, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !(status.st_mode & S_IROTH))
		return 0;
	if (slash) {
		_cleanup_free_ char *folder = xstrndup(name, slash - name);
		int r = file_make_dirs(etc, folder, 0755);

		if (r < 0)
			return r;
	}
	if (readlinkat(host_etc, name, target, sizeof(target) - 1) > 0)
		return symlinkat(target, etc, name) < 0 ? -errno : 0;
	if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
		return 0;
	fd = openat(host_etc, name, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	return S_ISDIR(status.st_mode) ? builder_bind(builder, fd, path, VIEW_READ_ONLY, NULL)
	                               : copy_file(fd, &status, etc, name);
}

static bool is_harmless(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(harmless_names); i++)
		if (name[0] == harmless_names[i][0] && !fnmatch(harmless_names[i], name, 0))
			return true;
	return false;
}

static int show_host_entries(struct builder *builder, int etc)
{
	_cleanup_closedir_ DIR *host = opendir("/etc");
	int host_etc = host ? dirfd(host) : -1;
	int r = 0;

	if (host_etc < 0)
		return -errno;
	for (const struct dirent *entry; !r && (entry = readdir(host));)
		if (is_harmless(entry->d_name))
			r = show_entry(builder, host_etc, etc, entry->d_name);
	for (size_t i = 0; !r && i < ARRAY_SIZE(harmless_paths); i++)
		r = show_entry(builder, host_etc, etc, harmless_paths[i]);
	return !r && symlinkat("../proc/self/mounts", etc, "mtab") < 0 ? -errno : r;
}

/* Replaces whatever an image has under that name, and empties `text`. */
static int generate(int etc, const char *name, struct buffer *text)
{
	_cleanup_close_ int fd = -1;
	int r;

	unlinkat(etc, name, 0);
	fd = openat(etc, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	r = fd < 0 ? -errno : fd_write_all(fd, text->data, text->size);
	buffer_free(text);
	return r;
}

/* An image's own accounts come after ours, since the first match counts. */
static void append_image_accounts(int etc, const char *name, struct buffer *text)
{
	struct stat status;

	if (fstatat(etc, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode))
		file_read(etc, name, ACCOUNTS_SIZE_MAX, text);
}

static int generate_accounts(const struct rootfs_options *options, int etc)
{
	const struct identity *user = options->user;
	const char *name = strpbrk(options->user_name, ":\n") ? "user" : options->user_name;
	const char *home = strpbrk(options->home, ":\n") ? "/" : options->home;
	_cleanup_buffer_ struct buffer passwd = {}, group = {};

	buffer_printf(&passwd, "%s:x:%u:%u::%s:%s\n", name, user->uid, user->gid, home,
	              options->image_root ? "/bin/sh" : "/bin/bash");
	buffer_printf(&group, "%s:x:%u:\n", user->gid ? name : "root", user->gid);
	append_image_accounts(etc, "passwd", &passwd);
	append_image_accounts(etc, "group", &group);
	if (!options->image_root) {
		if (user->uid)
			buffer_printf(&passwd, "root:x:0:0::/root:/bin/false\n");
		if (user->gid)
			buffer_printf(&group, "root:x:0:\n");
		/* What is the host's shows as theirs. */
		buffer_printf(&passwd, "nobody:x:65534:65534::/nonexistent:/bin/false\n");
		buffer_printf(&group, "nogroup:x:65534:\n");
	}
	return generate(etc, "passwd", &passwd) ?: generate(etc, "group", &group);
}

static int generate_network(const struct rootfs_options *options, int etc)
{
	_cleanup_buffer_ struct buffer hostname = {}, hosts = {}, resolver = {}, sources = {};

	buffer_printf(&hostname, "%s\n", options->hostname);
	buffer_printf(&hosts, "127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.0.1 %s\n",
	              options->hostname);
	buffer_printf(&resolver, "nameserver %s\n%s", options->nameserver,
	              options->lookups_wait ? "options attempts:5\n" : "");
	buffer_printf(&sources, "passwd: files\ngroup: files\nhosts: files dns\n"
	                        "services: files\nprotocols: files\n");
	return generate(etc, "hostname", &hostname) ?: generate(etc, "hosts", &hosts) ?:
	       generate(etc, "resolv.conf", &resolver) ?: generate(etc, "nsswitch.conf", &sources);
}

int etc_populate(struct builder *builder)
{
	const struct rootfs_options *options = builder->options;
	_cleanup_place_ struct view_place etc = VIEW_PLACE_NONE;
	int r = builder_make(builder, "/etc", S_IFDIR, &etc);

	if (!r)
		r = generate_accounts(options, etc.fd);
	if (!r)
		r = generate_network(options, etc.fd);
	if (!r && !options->image_root)
		r = show_host_entries(builder, etc.fd);
	return r < 0 ? error_errno(builder->err, r, "cannot make the sandbox's /etc") : 0;
}
