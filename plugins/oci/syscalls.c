/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/oci/syscalls.h"

const char syscalls_allowed[] =
	/* Descriptors */
	"read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek _llseek "
	"close close_range dup dup2 dup3 fcntl fcntl64 ioctl flock pipe pipe2 sendfile sendfile64 "
	"splice tee copy_file_range fsync fdatasync sync syncfs sync_file_range "
	"arm_sync_file_range fadvise64 fadvise64_64 arm_fadvise64_64 readahead fallocate "
	"io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents io_pgetevents_time64 "
	/* Files */
	"open openat creat access faccessat faccessat2 stat stat64 lstat lstat64 fstat fstat64 "
	"newfstatat fstatat64 statx statfs statfs64 fstatfs fstatfs64 getdents getdents64 getcwd "
	"chdir fchdir mkdir mkdirat rmdir mknod mknodat link linkat symlink symlinkat readlink "
	"readlinkat unlink unlinkat rename renameat renameat2 truncate truncate64 ftruncate "
	"ftruncate64 chmod fchmod fchmodat fchmodat2 chown chown32 lchown lchown32 fchown fchown32 "
	"fchownat umask utime utimes futimesat utimensat utimensat_time64 getxattr lgetxattr "
	"fgetxattr setxattr lsetxattr fsetxattr listxattr llistxattr flistxattr removexattr "
	"lremovexattr fremovexattr "
	/* Waiting */
	"poll ppoll ppoll_time64 select _newselect pselect6 pselect6_time64 epoll_create "
	"epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2 inotify_init "
	"inotify_init1 inotify_add_watch inotify_rm_watch futex futex_time64 futex_waitv "
	"futex_wait futex_wake futex_requeue pause restart_syscall "
	/* Memory */
	"brk mmap mmap2 munmap mremap mprotect madvise msync mincore mlock mlock2 mlockall munlock "
	"munlockall membarrier memfd_create pkey_alloc pkey_free pkey_mprotect get_mempolicy "
	"map_shadow_stack mseal cacheflush "
	/* Processes */
	"fork vfork clone unshare execve execveat exit exit_group wait4 waitid waitpid getpid "
	"getppid gettid getpgid getpgrp setpgid getsid setsid pidfd_open prctl arch_prctl "
	"personality set_tid_address set_robust_list get_robust_list set_thread_area "
	"get_thread_area set_tls rseq getrlimit ugetrlimit setrlimit prlimit64 getrusage times "
	"getpriority setpriority nice ioprio_get ioprio_set getcpu sched_yield sched_getaffinity "
	"sched_setaffinity sched_getattr sched_setattr sched_getparam sched_setparam "
	"sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min "
	"sched_rr_get_interval sched_rr_get_interval_time64 "
	/* Debuggers, and programs that confine themselves further */
	"ptrace process_vm_readv process_vm_writev seccomp landlock_create_ruleset "
	"landlock_add_rule landlock_restrict_self "
	/* Identity: one user is mapped and no capability is held, so these grant nothing */
	"getuid getuid32 geteuid geteuid32 getresuid getresuid32 getgid getgid32 getegid getegid32 "
	"getresgid getresgid32 getgroups getgroups32 setuid setuid32 setreuid setreuid32 setresuid "
	"setresuid32 setfsuid setfsuid32 setgid setgid32 setregid setregid32 setresgid setresgid32 "
	"setfsgid setfsgid32 setgroups setgroups32 capget capset "
	/* Signals */
	"kill tkill tgkill pidfd_send_signal signal sigaction sigprocmask sigpending sigsuspend "
	"sigreturn sigaltstack signalfd signalfd4 rt_sigaction rt_sigprocmask rt_sigpending "
	"rt_sigsuspend rt_sigreturn rt_sigtimedwait rt_sigtimedwait_time64 rt_sigqueueinfo "
	"rt_tgsigqueueinfo "
	/* Time */
	"time gettimeofday clock_gettime clock_gettime64 clock_getres clock_getres_time64 "
	"nanosleep clock_nanosleep clock_nanosleep_time64 alarm getitimer setitimer timer_create "
	"timer_delete timer_getoverrun timer_gettime timer_gettime64 timer_settime timer_settime64 "
	"timerfd_create timerfd_gettime timerfd_gettime64 timerfd_settime timerfd_settime64 "
	/* Sockets */
	"socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername "
	"getsockopt setsockopt send sendto sendmsg sendmmsg recv recvfrom recvmsg recvmmsg "
	"recvmmsg_time64 "
	/* IPC, in the sandbox's own namespace */
	"shmget shmat shmdt shmctl semget semop semtimedop semtimedop_time64 semctl msgget msgsnd "
	"msgrcv msgctl mq_open mq_unlink mq_notify mq_getsetattr mq_timedsend mq_timedsend_time64 "
	"mq_timedreceive mq_timedreceive_time64 "
	/* The system */
	"uname sysinfo getrandom";

const char syscalls_refused[] =
	"init_module finit_module delete_module kexec_load kexec_file_load reboot bpf "
	"perf_event_open userfaultfd io_uring_setup io_uring_enter io_uring_register keyctl "
	"add_key request_key name_to_handle_at open_by_handle_at fanotify_init mount umount "
	"umount2 pivot_root chroot setns open_tree move_mount mount_setattr fsopen fsconfig "
	"fsmount fspick swapon swapoff quotactl acct syslog iopl ioperm modify_ldt vhangup "
	"sethostname setdomainname settimeofday clock_settime clock_settime64 adjtimex "
	"clock_adjtime pidfd_getfd kcmp mbind set_mempolicy migrate_pages move_pages";
