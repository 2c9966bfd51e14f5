#include "agent/core/recorder_link.h"

#include <errno.h>
#include <poll.h>

#include "agent/core/clock.h"
#include "agent/core/state.h"
#include "agent/core/system.h"
#include "base/hash.h"
#include "base/proc_text.h"

uint64_t ht_sent_ledger_id;
struct ht_starter ht_own_starter;

// The recorder's uid as this process's user namespace shows it.
static uint64_t recorder_uid_here(uint64_t uid) {
    char map[256];
    return ht_read_small_file("/proc/self/uid_map", map, sizeof map) ? ht_uid_inside(map, uid) : uid;
}

// The uid is -1 on failure.
static struct ucred peer_of(long connection) {
    struct ucred peer = {.uid = (uid_t)-1};
    ht_syscall(SYS_getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

// Older gVisor answers with the caller's own credentials, which say nothing of the other end.
static bool is_self(struct ucred peer) {
    return peer.pid == ht_agent.pid;
}

// Once the recorder has gone, anybody could take its address.
static bool is_our_recorder(const struct ht_settings *settings, long connection) {
    struct ucred peer = peer_of(connection);
    return peer.uid == settings->recorder_uid || is_self(peer) || peer.uid == recorder_uid_here(settings->recorder_uid);
}

long ht_recorder_connect(const struct ht_settings *settings) {
    long connection = ht_syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), result;
    if (connection < 0)
        return connection;
    struct sockaddr_un address;
    socklen_t length = ht_socket_address(settings, &address);
    while ((result = ht_syscall(SYS_connect, connection, &address, length)) == -EINTR)
        continue;
    if (!result && is_our_recorder(settings, connection))
        return connection;
    ht_syscall(SYS_close, connection);
    return result ? result : -ECONNREFUSED;
}

bool ht_recorder_greet(const struct ht_settings *settings, long connection, struct ht_greeting *greeting, int fd) {
    memcpy(greeting->token, settings->token, sizeof greeting->token);
    greeting->time_ns = ht_precise_now_ns();
    greeting->pid = ht_agent.pid;
    greeting->version = HT_LEDGER_VERSION;
    struct ht_greeting_message message;
    ht_greeting_message_init(&message, greeting);
    struct cmsghdr *control = (struct cmsghdr *)message.control;
    control->cmsg_len = CMSG_LEN(sizeof fd);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(control), &fd, sizeof fd);
    message.header.msg_controllen = fd < 0 ? 0 : control->cmsg_len;
    return ht_syscall(SYS_sendmsg, connection, &message.header, MSG_NOSIGNAL) == sizeof *greeting;
}

bool ht_recorder_send_ledger(struct ht_greeting *greeting, int fd) {
    greeting->ledger_id = ht_sent_ledger_id = ht_hash_mix((uint64_t)ht_precise_now_ns()) + (uint64_t)ht_agent.pid;
    greeting->starter = ht_own_starter;
    long connection = ht_recorder_connect(&ht_settings);
    bool is_sent = connection >= 0 && ht_recorder_greet(&ht_settings, connection, greeting, fd);
    ht_syscall(SYS_close, connection);
    return is_sent;
}

static bool lacks_descriptor(long connection) {
    return connection == -EMFILE || connection == -ENFILE;
}

#define POLL_EVERY_NS (100 * HT_MILLISECOND)

int64_t ht_stopwatch_read(struct ht_stopwatch *stopwatch) {
    int64_t now_ns = ht_precise_now_ns();
    if (stopwatch->last_ns)
        stopwatch->waited_ns += ht_min(now_ns - stopwatch->last_ns, 2 * POLL_EVERY_NS);
    stopwatch->last_ns = now_ns;
    return stopwatch->waited_ns;
}

struct activity {
    char state; // 0 if the process cannot be seen.
    uint64_t cpu_ticks;
};

static struct activity activity_of(int pid) {
    if (pid <= 0 || ht_load(ht_is_sandboxed))
        return (struct activity){0};
    char path[sizeof "/proc/2147483647/stat"], stat[256];
    stpcpy(ht_put_number(stpcpy(path, "/proc/"), (uint64_t)pid, 10), "/stat");
    ht_read_small_file(path, stat, sizeof stat);
    return (struct activity){ht_stat_state(stat),
                             ht_stat_number(stat, HT_STAT_USER_TIME) + ht_stat_number(stat, HT_STAT_SYSTEM_TIME)};
}

// A healthy recorder is idle while it syncs its file, and for up to 2.5 s while it pushes its last profile. One that
// cannot be seen may be reading symbols.
static int64_t timeout_ns(char state) {
    if (!state)
        return 30 * HT_SECOND;
    return state == 'T' || state == 't' ? HT_SECOND : 5 * HT_SECOND;
}

bool ht_recorder_await(long connection, int pid) {
    struct ht_stopwatch idle = {0};
    struct pollfd answer = {(int)connection, POLLIN};
    for (uint64_t cpu_ticks = 0;;) {
        if (ht_syscall(SYS_ppoll, &answer, 1, &(struct timespec){.tv_nsec = POLL_EVERY_NS}, NULL) > 0)
            return true;
        struct activity activity = activity_of(pid);
        if (activity.state == 'R' || activity.cpu_ticks != cpu_ticks)
            idle = (struct ht_stopwatch){0};
        cpu_ticks = activity.cpu_ticks;
        if (ht_stopwatch_read(&idle) >= timeout_ns(activity.state))
            return false;
    }
}

static int read_reply(long connection, struct ht_reply *reply) {
    struct ucred peer = peer_of(connection);
    if (!ht_recorder_await(connection, is_self(peer) ? 0 : peer.pid))
        return ETIMEDOUT;
    return ht_syscall(SYS_read, connection, reply, sizeof *reply) == sizeof *reply ? 0 : ECONNREFUSED;
}

int ht_recorder_ask(const struct ht_settings *settings, enum ht_request request, struct ht_reply *reply) {
    long connection = ht_recorder_connect(settings);
    if (lacks_descriptor(connection))
        return (int)-connection;
    if (connection < 0)
        return connection == -EAGAIN ? ETIMEDOUT : ECONNREFUSED;
    bool is_sent = ht_recorder_greet(settings, connection, &(struct ht_greeting){.request = request}, -1);
    int failure = is_sent ? read_reply(connection, reply) : ECONNREFUSED;
    ht_syscall(SYS_close, connection);
    return failure;
}

bool ht_recorder_is_there(void) {
    long connection = ht_recorder_connect(&ht_settings);
    ht_syscall(SYS_close, connection);
    return connection >= 0 || connection == -EAGAIN || lacks_descriptor(connection);
}
