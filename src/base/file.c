#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/proc_text.h"
#include "base/text.h"

bool ht_write_all(int fd, const void *bytes, size_t length) {
    for (const char *next = bytes; length;) {
        ssize_t written = write(fd, next, length);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0) {
            next += written;
            length -= (size_t)written;
        }
    }
    return true;
}

bool ht_read_up_to(int fd, ht_buffer *buffer, size_t limit) {
    while (limit) {
        ht_vector_reserve(buffer, buffer->count + ht_min(limit, 64 * HT_KIB));
        ssize_t got = read(fd, buffer->items + buffer->count, ht_min(limit, buffer->capacity - buffer->count));
        if (got == 0 || (got < 0 && errno != EINTR))
            return got == 0;
        if (got > 0) {
            buffer->count += (size_t)got;
            limit -= (size_t)got;
        }
    }
    return true;
}

size_t ht_read_text_at(int folder_fd, const char *path, char *text, size_t capacity) {
    ht_auto_close int fd = openat(folder_fd, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, capacity - 1);
    length = ht_max(length, 0);
    text[length] = '\0';
    return (size_t)length;
}

int ht_create_beside(const char *path, char **temporary) {
    const char *name = strrchr(path, '/');
    *temporary = ht_format("%.*s.heaptide-XXXXXX", name ? (int)(name + 1 - path) : 0, path);
    return mkostemp(*temporary, O_CLOEXEC);
}

bool ht_path_leads_to(const char *path, int fd) {
    struct stat named, ours;
    return !stat(path, &named) && !fstat(fd, &ours) && ht_is_same_file(&named, &ours);
}

// NFS gives a removed file a hidden name, which lasts only while the file is open.
char *ht_present_path(int fd) {
    ht_auto_free char *link = ht_format("/proc/self/fd/%d", fd);
    char *path = realpath(link, NULL);
    if (path && ht_path_leads_to(path, fd) && !ht_starts_with(ht_base_name(path), ".nfs"))
        return path;
    free(path);
    return NULL;
}

void ht_reserve_standard_fds(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", O_RDWR | O_CLOEXEC);
}

void ht_drop_inherited_fds(void) {
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *digits = entry->d_name;
        int fd = (int)ht_scan_number(&digits, 10);
        // All of the recorder's own close at exec.
        if (!*digits && fd != STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            close(fd);
    }
    closedir(folder);
    ht_reserve_standard_fds();
}
