#include "exec/executable.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <paths.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/proc_text.h"

// The kernel reads this much of a #! line, and follows this many interpreters.
enum { HEAD_BYTES = 256, MOST_INTERPRETERS = 5 };

extern HT_HIDDEN const ElfW(Ehdr) __ehdr_start; // NOLINT(bugprone-reserved-identifier): the linker's name for our own.

union head {
    ElfW(Ehdr) elf;
    char text[HEAD_BYTES + 1];
};

static size_t read_at(int fd, void *bytes, size_t size, uint64_t offset) {
    long length = syscall(SYS_pread64, fd, bytes, size, offset);
    return (size_t)ht_max(length, 0);
}

// Opening anything else might block, or have effects.
static bool is_regular(int folder, const char *path, struct stat *status) {
    return !syscall(SYS_newfstatat, folder, path, status, 0) && S_ISREG(status->st_mode);
}

// Returns the descriptor, or -1.
static int open_and_read_head(int folder, const char *path, struct stat *status, union head *head) {
    int fd = is_regular(folder, path, status) ? (int)syscall(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC) : -1;
    *head = (union head){.text = ""};
    if (fd >= 0)
        read_at(fd, head->text, HEAD_BYTES, 0);
    return fd;
}

static bool is_elf(const union head *head) {
    return memcmp(head->text, ELFMAG, SELFMAG) == 0;
}

static bool find_segment(int fd, const ElfW(Ehdr) *elf, uint32_t type, ElfW(Phdr) *found) {
    ElfW(Phdr) batch[8];
    for (size_t first = 0; first < elf->e_phnum; first += HT_COUNT(batch)) {
        size_t count = read_at(fd, batch, sizeof batch, elf->e_phoff + first * sizeof *batch) / sizeof *batch;
        for (size_t i = 0; i < count && first + i < elf->e_phnum; i++) {
            if (batch[i].p_type == type) {
                *found = batch[i];
                return true;
            }
        }
    }
    return false;
}

// A file that names no loader is a static program, or a loader itself. glibc's has symbol versions, and musl's has
// none.
static enum ht_executable kind_without_loader(int fd, const ElfW(Ehdr) *elf) {
    ElfW(Phdr) dynamic;
    ElfW(Dyn) entries[48];
    if (elf->e_type != ET_DYN || !find_segment(fd, elf, PT_DYNAMIC, &dynamic))
        return HT_EXECUTABLE_STATIC;
    size_t count = read_at(fd, entries, sizeof entries, dynamic.p_offset) / sizeof *entries;
    bool has_versions = false;
    for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++) {
        if (entries[i].d_tag == DT_FLAGS_1 && entries[i].d_un.d_val & DF_1_PIE)
            return HT_EXECUTABLE_STATIC;
        has_versions |= entries[i].d_tag == DT_VERDEF;
    }
    return has_versions ? HT_EXECUTABLE_GLIBC_LOADER : HT_EXECUTABLE_OTHER_LIBC;
}

static enum ht_executable kind_of_loader(int folder, const char *path) {
    struct stat status;
    union head head;
    int fd = open_and_read_head(folder, path, &status, &head);
    if (fd < 0)
        return HT_EXECUTABLE_UNKNOWN;
    enum ht_executable kind = is_elf(&head) ? kind_without_loader(fd, &head.elf) : HT_EXECUTABLE_UNKNOWN;
    syscall(SYS_close, fd);
    return kind;
}

// Whether the loader will run in its secure mode.
static bool gains_privileges(int fd, const struct stat *status) {
    uid_t user = status->st_mode & S_ISUID ? status->st_uid : geteuid();
    gid_t group = status->st_mode & S_ISGID && status->st_mode & S_IXGRP ? status->st_gid : getegid();
    return user != getuid() || group != getgid() ||
           (user && syscall(SYS_fgetxattr, fd, "security.capability", NULL, 0) > 0);
}

static enum ht_executable kind_of_elf(int folder, int fd, const struct stat *status, const ElfW(Ehdr) *elf) {
    if (elf->e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] || elf->e_machine != __ehdr_start.e_machine)
        return HT_EXECUTABLE_OTHER_MACHINE;
    ElfW(Phdr) segment;
    if (!find_segment(fd, elf, PT_INTERP, &segment))
        return kind_without_loader(fd, elf);
    char loader[2 * HEAD_BYTES] = "";
    read_at(fd, loader, sizeof loader - 1, segment.p_offset);
    enum ht_executable kind = kind_of_loader(folder, loader);
    if (kind != HT_EXECUTABLE_GLIBC_LOADER)
        return kind;
    return gains_privileges(fd, status) ? HT_EXECUTABLE_SET_ID : HT_EXECUTABLE_GLIBC;
}

// execvp and the shells give a file of no known format to the shell.
static void copy_interpreter(const union head *head, char path[HEAD_BYTES]) {
    const char *name = memcmp(head->text, "#!", 2) == 0 ? head->text + 2 + strspn(head->text + 2, " \t") : _PATH_BSHELL;
    *(char *)mempcpy(path, name, strcspn(name, " \t\n")) = '\0';
}

// A descriptor of the program's may have been opened with O_PATH, and cannot be read then.
static const char *path_of_descriptor(int fd, char room[HEAD_BYTES]) {
    *ht_put_number(stpcpy(room, "/proc/self/fd/"), (unsigned)fd, 10) = '\0';
    return room;
}

enum ht_executable ht_executable_at(int folder, const char *path) {
    char room[HEAD_BYTES];
    path = *path ? path : path_of_descriptor(folder, room);
    for (unsigned interpreters = 0; interpreters <= MOST_INTERPRETERS; interpreters++) {
        struct stat status;
        union head head;
        int fd = open_and_read_head(folder, path, &status, &head);
        if (fd < 0)
            break;
        enum ht_executable kind = is_elf(&head) ? kind_of_elf(folder, fd, &status, &head.elf) : HT_EXECUTABLE_UNKNOWN;
        syscall(SYS_close, fd);
        if (is_elf(&head))
            return kind;
        copy_interpreter(&head, room);
        path = room;
    }
    return HT_EXECUTABLE_UNKNOWN;
}

enum ht_executable ht_executable_in_path(int folder, const char *command, const char *search_path) {
    if (strchr(command, '/'))
        return ht_executable_at(folder, command);
    search_path = search_path ? search_path : "/bin:/usr/bin";
    size_t command_bytes = strnlen(command, NAME_MAX) + 1;
    if (command_bytes > NAME_MAX)
        return HT_EXECUTABLE_UNKNOWN;
    char *path = __builtin_alloca(strnlen(search_path, PATH_MAX) + 1 + command_bytes);
    for (const char *next = search_path, *end;; next = end + 1) {
        end = strchrnul(next, ':');
        size_t length = ht_min((size_t)(end - next), (size_t)PATH_MAX);
        struct stat status;
        memcpy(mempcpy(mempcpy(path, next, length), "/", length ? 1 : 0), command, command_bytes);
        if (is_regular(folder, path, &status) && !syscall(SYS_faccessat, folder, path, X_OK))
            return ht_executable_at(folder, path);
        if (!*end)
            return HT_EXECUTABLE_UNKNOWN;
    }
}
