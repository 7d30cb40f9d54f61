/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/oci/filter.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "plugins/oci/syscalls.h"

#define FAMILY_COUNT 64
#define OPTIMIZE_BINARY_TREE 2
#define REFUSE SCMP_ACT_ERRNO(EPERM)
#define ABSENT SCMP_ACT_ERRNO(ENOSYS)
#define HAS_BITS(argument, bits) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bits, bits)

/* The first error sticks, so that a run of rules is checked once. */
struct filter {
	scmp_filter_ctx context;
	int error;
};

static void note(struct filter *filter, int result)
{
	if (!filter->error && result < 0)
		filter->error = result;
}

static struct filter filter_begin(uint32_t otherwise)
{
	struct filter filter = { .context = seccomp_init(otherwise) };

	if (!filter.context)
		return (struct filter){ .error = -ENOMEM };
	/* A kill means a module call to whoever watches, so an unknown ABI must only fail. */
	note(&filter, seccomp_attr_set(filter.context, SCMP_FLTATR_ACT_BADARCH, ABSENT));
#if defined(__x86_64__)
	note(&filter, seccomp_arch_add(filter.context, SCMP_ARCH_X86));
	note(&filter, seccomp_arch_add(filter.context, SCMP_ARCH_X32));
#elif defined(__aarch64__)
	note(&filter, seccomp_arch_add(filter.context, SCMP_ARCH_ARM));
#endif
	return filter;
}

static void add(struct filter *filter, uint32_t action, const char *names,
                const struct scmp_arg_cmp *conditions, unsigned int count)
{
	_cleanup_free_ char *copy = xstrdup(names);
	char *rest = copy;

	for (const char *name; !filter->error && (name = strsep(&rest, " "));) {
		int number = seccomp_syscall_resolve_name(name);

		/* A call that libseccomp does not know yet is missing from the allowlist too. */
		if (number != __NR_SCMP_ERROR)
			note(filter, seccomp_rule_add_array(filter->context, action, number, count,
			                                    conditions));
	}
}

static void add_if(struct filter *filter, uint32_t action, const char *names,
                   struct scmp_arg_cmp condition)
{
	add(filter, action, names, &condition, 1);
}

static int export_program(scmp_filter_ctx context, struct sock_fprog *out)
{
	_cleanup_close_ int fd = memfd_create("seccomp", MFD_CLOEXEC);
	_cleanup_buffer_ struct buffer program = {};
	int r;

	if (fd < 0)
		return -errno;
	r = seccomp_export_bpf(context, fd);
	if (r < 0)
		return r;
	if (lseek(fd, 0, SEEK_SET) < 0)
		return -errno;
	r = fd_read_all(fd, BPF_MAXINSNS * sizeof(*out->filter), &program);
	if (r < 0)
		return r;
	out->len = program.size / sizeof(*out->filter);
	out->filter = (struct sock_filter *)buffer_take(&program);
	return 0;
}

static int filter_finish(struct filter *filter, struct sock_fprog *out)
{
	int r = filter->error ?: export_program(filter->context, out);

	seccomp_release(filter->context);
	return r;
}

int filter_compile_allowlist(struct sock_fprog *out)
{
	struct filter filter = filter_begin(ABSENT);

	note(&filter,
	     seccomp_attr_set(filter.context, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_BINARY_TREE));
	add(&filter, SCMP_ACT_ALLOW, syscalls_allowed, NULL, 0);
	add(&filter, REFUSE, syscalls_refused, NULL, 0);
	return filter_finish(&filter, out);
}

/*
 * The i386 socketcall() keeps the family in memory, out of a filter's sight. libseccomp turns each
 * of these rules into one that refuses its socket creation whatever the family.
 */
static void refuse_families(struct filter *filter, uint64_t allowed)
{
	const uint32_t action = SCMP_ACT_ERRNO(EAFNOSUPPORT);
	unsigned int end = allowed ? FAMILY_COUNT - __builtin_clzll(allowed) : 0;

	for (unsigned int family = 0; family < end; family++)
		if (!(allowed >> family & 1))
			add_if(filter, action, "socket socketpair",
			       SCMP_A0(SCMP_CMP_EQ, family, 0));
	add_if(filter, action, "socket socketpair", SCMP_A0(SCMP_CMP_GE, end, 0));
}

static void refuse_mode_bit(struct filter *filter, mode_t bit)
{
	static const int creating[] = { O_CREAT, O_TMPFILE };

	add_if(filter, REFUSE, "chmod fchmod creat mknod", HAS_BITS(1, bit));
	add_if(filter, REFUSE, "fchmodat fchmodat2 mknodat", HAS_BITS(2, bit));
	for (size_t i = 0; i < ARRAY_SIZE(creating); i++) {
		add(filter, REFUSE, "open",
		    (struct scmp_arg_cmp[]){ HAS_BITS(1, creating[i]), HAS_BITS(2, bit) }, 2);
		add(filter, REFUSE, "openat",
		    (struct scmp_arg_cmp[]){ HAS_BITS(2, creating[i]), HAS_BITS(3, bit) }, 2);
	}
}

int filter_compile_rules(const struct filter_options *options, struct sock_fprog *out)
{
	struct filter filter = filter_begin(SCMP_ACT_ALLOW);

	if (!options->allow_module_calls)
		add(&filter, options->kill_on_module_call ? SCMP_ACT_KILL_PROCESS : REFUSE,
		    "init_module finit_module delete_module", NULL, 0);
	refuse_families(&filter, options->socket_families);
	if (!options->allow_setid_bits) {
		refuse_mode_bit(&filter, S_ISUID);
		refuse_mode_bit(&filter, S_ISGID);
	}
	add(&filter, ABSENT, "openat2", NULL, 0); /* its mode is in memory */
	/* The kernel reads 32 bits of the request. */
	add_if(&filter, REFUSE, "ioctl", SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, TIOCSTI));
	add_if(&filter, REFUSE, "ioctl", SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, TIOCLINUX));
	/* Root's tar and cp -a insist on restoring owners, and a sandbox has only one. */
	if (options->pretend_chown)
		add(&filter, SCMP_ACT_ERRNO(0),
		    "chown chown32 fchown fchown32 fchownat lchown lchown32", NULL, 0);
	if (options->hide_xattrs)
		add(&filter, SCMP_ACT_ERRNO(EOPNOTSUPP), "getxattr lgetxattr", NULL, 0);
	/* Every other namespace needs a capability, which only this one would give. */
	if (!options->allow_namespaces)
		add_if(&filter, REFUSE, "clone unshare", HAS_BITS(0, CLONE_NEWUSER));
	return filter_finish(&filter, out);
}
