// multiprocessing's fork server makes a worker for each connection that it accepts, so the worker's starter is the line
// that connected. That end of the connection gets an abstract address which names the line, and the server's agent
// takes the address away again.
#include "agent/core/clock.h"
#include "agent/core/state.h"
#include "agent/loader/next.h"
#include "agent/stacks/starters.h"

struct address {
    sa_family_t family;
    char prefix[14];
    struct ht_starter starter;
    int64_t time_ns; // Two sockets cannot have one address.
};

static const struct address blank = {AF_UNIX, "\0heaptide-for"};

HT_EXPORT int connect(int fd, __CONST_SOCKADDR_ARG peer, socklen_t length) {
    if (ht_load(ht_agent.level) && !ht_load(ht_is_sandboxed) && peer.__sockaddr__ && length > sizeof(sa_family_t) &&
        peer.__sockaddr__->sa_family == AF_UNIX) {
        struct address own = blank;
        own.starter = ht_starter_here("connect_to_new_process");
        if (own.starter.node) {
            own.time_ns = ht_precise_now_ns();
            ht_syscall(SYS_bind, fd, &own, sizeof own);
        }
    }
    return HT_NEXT(connect)(fd, peer, length);
}

HT_EXPORT int accept4(int listener, __SOCKADDR_ARG peer, socklen_t *length, int flags) {
    bool has_room = peer.__sockaddr__ && length && *length >= sizeof blank;
    int fd = HT_NEXT(accept4)(listener, peer, length, flags);
    struct address address = blank;
    if (fd >= 0 && has_room && *length == sizeof blank &&
        memcmp(peer.__sockaddr__, &blank, offsetof(struct address, starter)) == 0) {
        memcpy(&address, peer.__sockaddr__, sizeof address);
        *length = sizeof address.family;
    }
    ht_starter_expect_fork(address.starter);
    return fd;
}
