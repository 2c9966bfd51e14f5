#include "recorder/attach/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/proc_text.h"
#include "recorder/resident/mapping.h"
#include "symbols/regular_file.h"

static bool shares(const struct ht_target *target, const char *name) {
    ht_auto_close int theirs = ht_target_open(target, name, O_PATH);
    ht_auto_free char *path = ht_format("/proc/self/%s", name);
    struct stat our_status, their_status;
    return stat(path, &our_status) || fstat(theirs, &their_status) || ht_is_same_file(&our_status, &their_status);
}

// Only root may open what is mapped.
static void offer_if_deleted(const struct ht_target *target, struct ht_resolver *resolver, struct ht_mapping mapping) {
    if (!mapping.is_code || mapping.is_shared || !strstr(mapping.name, " (deleted)"))
        return;
    ht_auto_free char *path =
        ht_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, target->live_tid, mapping.start, mapping.end);
    ht_resolver_offer(resolver, ht_open_regular(path, &(struct stat){0}));
}

// A service that has run for long has often been deployed or upgraded over.
void ht_lead_to_files(const struct ht_target *target, struct ht_resolver *resolver) {
    if (!shares(target, "ns/mnt") || !shares(target, "root"))
        ht_resolver_use_root(resolver, target->root);
    ht_resolver_offer(resolver, ht_target_open(target, "exe", O_RDONLY));
    ht_auto_vector ht_buffer maps = ht_target_read(target, "maps");
    for (char *rest = (char *)maps.items, *line; (line = strsep(&rest, "\n"));)
        offer_if_deleted(target, resolver, ht_mapping_parse(line));
}

// Joining a user namespace gives its maker the rights that it needs there, but is for good. So a child does it, which
// shares our descriptors and puts the socket in place of `fd`. Returns 0, or errno.
static int make_socket_there(const struct ht_target *target, int fd) {
    ht_auto_close int network = ht_target_open(target, "ns/net", O_RDONLY);
    ht_auto_close int users = ht_target_open(target, "ns/user", O_RDONLY);
    // Without a signal for its end, it can be waited for even if we were started with SIGCHLD ignored.
    long child = syscall(SYS_clone, CLONE_FILES, NULL, NULL, NULL, NULL);
    if (!child) {
        if (setns(network, CLONE_NEWNET) && (setns(users, CLONE_NEWUSER) || setns(network, CLONE_NEWNET)))
            _exit(EPERM);
        int made = ht_listener_socket(), failure = made < 0 || dup3(made, fd, O_CLOEXEC) < 0 ? errno : 0;
        ht_close_at(&made);
        _exit(failure);
    }
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid((int)child, &status, __WALL)) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

static uint64_t our_uid_there(const struct ht_target *target) {
    ht_auto_vector ht_buffer map = ht_target_read(target, "uid_map");
    return ht_uid_inside((const char *)map.items, geteuid());
}

bool ht_listen_for_target(const struct ht_target *target, struct ht_listener *listener, struct ht_settings *settings,
                          struct ht_error *error) {
    if (!shares(target, "ns/user"))
        settings->recorder_uid = our_uid_there(target);
    if (shares(target, "ns/net"))
        return true;
    int failure = make_socket_there(target, listener->fd);
    if (failure == EPERM)
        return ht_fail(error, "no permission to enter its network namespace; run heaptide as root on the host, or in a "
                              "container that shares the target's network");
    return failure ? ht_fail_os(error, failure, "cannot make a socket in its network namespace")
                   : ht_listener_bind(listener, settings, error);
}
