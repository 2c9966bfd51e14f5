#include "symbols/regular_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/memory.h"

// Headers older than Linux 5.6 lack it. The number is the same on every processor.
#ifndef SYS_openat2
#define SYS_openat2 437
#endif

int ht_open_regular(const char *path, struct stat *status) {
    if (stat(path, status) != 0 || !S_ISREG(status->st_mode))
        return -1;
    // The path may have changed since.
    ht_auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd >= 0 && fstat(fd, status) == 0 && S_ISREG(status->st_mode) ? ht_take_fd(&fd) : -1;
}

int ht_open_in(int root, const char *path, int flags) {
    enum { NO_MAGIC_LINKS = 0x02, IN_ROOT = 0x10 };
    struct {
        uint64_t flags, mode, resolve;
    } how = {(unsigned)flags | O_CLOEXEC, 0, NO_MAGIC_LINKS | IN_ROOT};
    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    // Older filters of containers answer EPERM for calls that they do not know.
    return fd < 0 && (errno == ENOSYS || errno == EPERM) ? openat(root, path + strspn(path, "/"), flags | O_CLOEXEC)
                                                         : fd;
}

int ht_open_regular_in(int root, const char *path, struct stat *status) {
    if (root == HT_OWN_ROOT)
        return ht_open_regular(path, status);
    ht_auto_close int path_fd = ht_open_in(root, path, O_PATH);
    ht_auto_free char *link = ht_format("/proc/self/fd/%d", path_fd);
    return path_fd < 0 ? -1 : ht_open_regular(link, status);
}

bool ht_is_same_content(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}
