#include "agent/core/system.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

bool ht_is_sandboxed;

size_t ht_read_small_file(const char *path, char *text, size_t capacity) {
    long length = 0, fd = ht_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        length = ht_syscall(SYS_read, fd, text, capacity - 1);
        ht_syscall(SYS_close, fd);
    }
    length = ht_max(length, 0);
    text[length] = '\0';
    return (size_t)length;
}

void ht_each_line_of(const char *path, char *room, size_t capacity, bool visit(void *context, const char *line),
                     void *context) {
    long fd = ht_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC), got;
    bool goes_on = true;
    for (size_t kept = 0; goes_on && (got = ht_syscall(SYS_read, fd, room + kept, capacity - kept)) > 0;) {
        char *line = room, *end = room + kept + got;
        for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1) {
            *newline = '\0';
            goes_on = goes_on && visit(context, line);
        }
        kept = goes_on ? (size_t)(end - line) : 0;
        memmove(room, line, kept);
    }
    ht_syscall(SYS_close, fd);
}

uint64_t ht_resident_bytes_in(const void *start, size_t size) {
    uint8_t pages[512];
    uint64_t count = 0;
    for (size_t at = 0; at < size; at += sizeof pages * ht_page_size()) {
        size_t length = ht_min(size - at, sizeof pages * ht_page_size());
        memset(pages, 0, sizeof pages);
        ht_syscall(SYS_mincore, (const char *)start + at, length, pages);
        for (size_t i = 0; i < sizeof pages; i++)
            count += pages[i] & 1;
    }
    return count * ht_page_size();
}

bool ht_is_readable(uintptr_t address) {
    // The kernel reads the signal set before it rejects the meaningless request.
    ht_valgrind_suppress_errors(1);
    long result =
        address < HT_LEAST_PAGE_BYTES ? 0 : ht_syscall(SYS_rt_sigprocmask, -1, address, NULL, sizeof(uint64_t));
    ht_valgrind_suppress_errors(-1);
    return result == -EINVAL;
}

size_t ht_copy_safely(void *out, uintptr_t address, size_t size) {
    // By the thread's id, since the process's names the first thread, which may have gone.
    struct iovec to = {out, size}, from = {(void *)address, size};
    long length = ht_syscall(SYS_process_vm_readv, ht_own_tid(), &to, 1, &from, 1, 0);
    return (size_t)ht_max(length, 0);
}

void ht_close_all_descriptors(int limit) {
    if (ht_syscall(SYS_close_range, 0, ~0U, 0))
        for (int fd = 0; fd < (limit ? limit : 65536); fd++)
            ht_syscall(SYS_close, fd);
}

// nanosleep would wipe what the kernel keeps of a sleep that `heaptide attach` has interrupted.
void ht_nap(unsigned microseconds) {
    ht_syscall(SYS_ppoll, NULL, 0, &(struct timespec){.tv_nsec = microseconds * 1000L}, NULL);
}

// Not getenv, which the program may replace with one that is not ready yet, as bash does.
const char *ht_environment_value(const char *name) {
    size_t length = strlen(name);
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}
