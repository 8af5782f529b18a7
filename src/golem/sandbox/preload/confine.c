/* Confines the process before the interpreter runs its first instruction.
 *
 * The host prepares the Landlock ruleset and the seccomp program; this file only applies them,
 * and hands the seccomp listener back. Any failure ends the process. */
#define _GNU_SOURCE
#include "world.h"
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LANDLOCK_RESTRICT_SELF 446 /* The same on every architecture; older headers lack it. */
#define GATE_ENTER 4000            /* Not a system call: see `ENTER` in syscalls.py. */

static long must(long result, const char *what) {
    if (result < 0) {
        perror(what);
        _exit(126);
    }
    return result;
}

static void send_listener(int control, int listener) {
    struct golem_world *address = &golem_world;
    struct iovec payload = {&address, sizeof address};
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(sizeof listener)] = {0};
    struct msghdr message = {
        .msg_iov = &payload, .msg_iovlen = 1, .msg_control = space, .msg_controllen = sizeof space};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof listener), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &listener, sizeof listener);
    must(sendmsg(control, &message, 0), "sending the seccomp listener");
}

__attribute__((constructor)) static void confine(void) {
    static struct sock_filter program[BPF_MAXINSNS];
    int control, ruleset, filter;
    const char *descriptors = getenv("GOLEM_SANDBOX");
    if (!descriptors || sscanf(descriptors, "%d %d %d", &control, &ruleset, &filter) != 3) _exit(126);

    long size = must(pread(filter, program, sizeof program, 0), "reading the seccomp program");
    struct sock_fprog code = {size / sizeof *program, program};
    struct __user_cap_header_struct version = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct no_capabilities[2] = {0};

    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
    must(syscall(SYS_capset, &version, no_capabilities), "dropping capabilities");
    must(prctl(PR_SET_PDEATHSIG, SIGKILL), "parent-death signal");
    must(syscall(LANDLOCK_RESTRICT_SELF, ruleset, 0), "Landlock");
    int listener = must(
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &code),
        "seccomp");
    send_listener(control, listener);
    close(listener);
    close(ruleset);
    close(filter);
}

/* Called by a new child of the zygote. Returns its channel, once the host has a use for it. */
int golem_enter(void) {
    must(prctl(PR_SET_PDEATHSIG, SIGKILL), "parent-death signal");
    return must(syscall(GATE_ENTER), "entering the gate");
}
