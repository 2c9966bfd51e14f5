// A recorder holds a lock on the file that it writes, and so a reader can tell one that has died from a slow one,
// and nobody overwrites a live capture. The locked byte lies beyond any file's end, since some file systems enforce
// locks against readers.
#pragma once

#include <errno.h>
#include <fcntl.h>

#include "base/error.h"
#include "base/memory.h"

static inline struct flock ht_capture_lock(short type) {
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = INT64_MAX - 1, .l_len = 1};
}

// Holds until this process closes the file. Not every file can be locked, and that is no error: errno is left alone.
static inline void ht_lock_capture(int fd) {
    int saved_errno = errno;
    struct flock lock = ht_capture_lock(F_WRLCK);
    fcntl(fd, F_SETLK, &lock);
    errno = saved_errno;
}

static inline bool ht_capture_is_locked(int fd) {
    struct flock lock = ht_capture_lock(F_RDLCK);
    return !fcntl(fd, F_GETLK, &lock) && lock.l_type != F_UNLCK;
}

// For a regular file that is about to be replaced. Its own recorder must not call this: the close would drop its lock.
static inline bool ht_check_is_not_live(const char *path, struct ht_error *error) {
    ht_auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || !ht_capture_is_locked(fd))
        return true;
    ht_fail(error, "%s is a capture that is still being written; end that recording, or choose another name", path);
    error->os_errno = EBUSY;
    return false;
}
