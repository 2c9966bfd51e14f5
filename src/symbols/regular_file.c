#include "symbols/regular_file.h"

#include <fcntl.h>

#include "base/memory.h"

int ht_open_regular(const char *path, struct stat *status) {
    if (stat(path, status) != 0 || !S_ISREG(status->st_mode))
        return -1;
    // The path may have changed since.
    ht_auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd >= 0 && fstat(fd, status) == 0 && S_ISREG(status->st_mode) ? ht_take_fd(&fd) : -1;
}

bool ht_is_same_content(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}
