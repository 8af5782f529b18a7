/* Gives native code the guest's wall clock and entropy, and hides a full disk from it. */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include "world.h"
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define BILLION 1000000000
#define GATE_RESOLVE 4001
#define EXIT_DISK_FULL 125 /* See sandbox/process.py. */
#define REAL(name) \
    ({ \
        static __typeof__(&name) next; \
        next ? next : (next = dlsym(RTLD_NEXT, #name)); \
    })

struct golem_world golem_world = {.now_ns = 1000000000LL * BILLION};

/* Monotonic time stays real: the GIL and timed waits would hang on a clock that stands still. */
int clock_gettime(clockid_t clock, struct timespec *out) {
    int64_t now = golem_world.now_ns;
    if (!now || (clock != CLOCK_REALTIME && clock != CLOCK_REALTIME_COARSE && clock != CLOCK_TAI))
        return REAL(clock_gettime)(clock, out);
    *out = (struct timespec){now / BILLION, now % BILLION};
    return 0;
}

int timespec_get(struct timespec *out, int base) {
    return base == TIME_UTC && !clock_gettime(CLOCK_REALTIME, out) ? base : 0;
}

int gettimeofday(struct timeval *restrict out, void *restrict zone __attribute__((unused))) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *out = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *out) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return out ? *out = now.tv_sec : now.tv_sec;
}

/* A native retry loop, such as SQLite's busy handler, would sleep while holding the turn. */
int nanosleep(const struct timespec *span, struct timespec *left) {
    if (golem_world.sleep && golem_world.sleep(span->tv_sec * BILLION + span->tv_nsec)) return 0;
    return REAL(nanosleep)(span, left);
}

int usleep(useconds_t span) {
    return nanosleep(&(struct timespec){span / 1000000, span % 1000000 * 1000}, NULL);
}

/* Newer C libraries answer this without a system call, which the gate would never see. */
ssize_t getrandom(void *buffer, size_t size, unsigned flags) {
    return syscall(SYS_getrandom, buffer, size, flags);
}

/* C++'s std::random_device would ask the processor, which the gate would never see either. */
unsigned draw_from_random_device(void *device) __asm__("_ZNSt13random_device9_M_getvalEv");
unsigned draw_from_random_device(void *device __attribute__((unused))) {
    unsigned value = 0;
    while (getrandom(&value, sizeof value, 0) < 0 && errno == EINTR) continue;
    return value;
}

/* The C library's resolver needs UDP, so the gate looks names up: see socket_calls.py. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    char address[64];
    int numeric = !name || (hints && hints->ai_flags & AI_NUMERICHOST);
    if (!numeric && syscall(GATE_RESOLVE, name, address) < 0) return EAI_NONAME;
    return REAL(getaddrinfo)(numeric ? name : address, service, hints, found);
}

/* Whether the server's disk has room is not repeatable, so agent code must never find out. */
static ssize_t written(ssize_t result) {
    if (result < 0 && (errno == ENOSPC || errno == EDQUOT)) _exit(EXIT_DISK_FULL);
    return result;
}

ssize_t write(int fd, const void *data, size_t size) { return written(REAL(write)(fd, data, size)); }

ssize_t writev(int fd, const struct iovec *parts, int count) {
    return written(REAL(writev)(fd, parts, count));
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t at) {
    return written(REAL(pwrite)(fd, data, size, at));
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t at) __attribute__((alias("pwrite")));
