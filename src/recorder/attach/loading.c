#include "recorder/attach/loading.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "symbols/regular_file.h"

struct loading {
    const struct ht_target *target;
    struct ht_runtime *runtime;
    const struct ht_remote_call *visit;
    char complaint[512]; // The loader's last.
};

static uintptr_t function_named(const struct ht_runtime *runtime, const char *name) {
    uintptr_t function = ht_loaded_symbol(&runtime->libc, name).start;
    return function ? function : ht_loaded_symbol(&runtime->libdl, name).start;
}

static uintptr_t copy_text(const struct loading *loading, const char *text) {
    return ht_remote_call_copy_in(loading->visit, text, strlen(text) + 1);
}

static void hear_complaint(struct loading *loading) {
    uintptr_t text = ht_remote_call_run(loading->visit, function_named(loading->runtime, "dlerror"), 0, 0);
    if (pread(loading->target->memory, loading->complaint, sizeof loading->complaint - 1, (off_t)text) <= 0)
        *loading->complaint = '\0';
}

static bool load_from(struct loading *loading, const char *path) {
    // Before glibc 2.34 a program may lack dlopen, but libc has one for its own use, which wants this flag.
    const uint64_t as_dlopen = 0x80000000;
    uintptr_t name = copy_text(loading, path), open_library = function_named(loading->runtime, "dlopen");
    uint64_t mode = RTLD_NOW | (open_library ? 0 : as_dlopen);
    open_library = open_library ? open_library : function_named(loading->runtime, "__libc_dlopen_mode");
    struct link_map link;
    if (name && ht_memory_read(loading->target->memory, ht_remote_call_run(loading->visit, open_library, name, mode),
                               &link, sizeof link)) {
        loading->runtime->agent = ht_loaded_object_at(loading->target->memory, link.l_addr, (uintptr_t)link.l_ld);
        return true;
    }
    hear_complaint(loading);
    return false;
}

// From here the agent finds the rest of heaptide, in case the program comes to use the library itself.
static bool load_in_place(struct loading *loading) {
    const struct ht_target *target = loading->target;
    struct stat ours, theirs;
    ht_auto_close int fd = ht_open_regular_in(target->root, target->agent_path, &theirs);
    return fd >= 0 && !stat(target->agent_path, &ours) && ht_is_same_content(&ours, &theirs) &&
           load_from(loading, target->agent_path);
}

static bool write_agent(const struct ht_target *target, int fd) {
    return fd >= 0 && ht_write_all(fd, target->agent_file.items, target->agent_file.count);
}

// The process decides what its descriptor is by now, so nothing but an empty file without a name is written to.
static bool fill_memory_file(const struct ht_target *target, int its_fd) {
    ht_auto_free char *name = ht_format("fd/%d", its_fd);
    ht_auto_close int place = ht_target_open(target, name, O_PATH);
    struct stat status;
    if (fstat(place, &status) || !S_ISREG(status.st_mode) || status.st_nlink || status.st_size)
        return false;
    ht_auto_free char *path = ht_format("/proc/self/fd/%d", place);
    ht_auto_close int fd = open(path, O_WRONLY | O_CLOEXEC);
    return write_agent(target, fd);
}

static bool load_from_memory(struct loading *loading) {
    int fd = ht_remote_call_run_for_descriptor(loading->visit, function_named(loading->runtime, "memfd_create"),
                                               copy_text(loading, "libheaptide.so"), MFD_CLOEXEC);
    // The loader goes by names, so this one must not be how the program would spell a descriptor of its own.
    ht_auto_free char *path = ht_format("/proc/thread-self/fd/../fd/%d", fd);
    return fd >= 0 && fill_memory_file(loading->target, fd) && load_from(loading, path);
}

// For a container without /proc. The file is there only while it is being loaded.
static bool load_from_copy(struct loading *loading, const char *folder) {
    ht_auto_close int folder_fd = ht_open_in(loading->target->root, folder, O_PATH | O_DIRECTORY);
    ht_auto_free char *path = ht_format("%s/libheaptide-%" PRIx64 ".so", folder, (uint64_t)ht_now_ns());
    ht_auto_close int fd = openat(folder_fd, basename(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    bool is_loaded = write_agent(loading->target, fd) && !fchmod(fd, 0444) && load_from(loading, path);
    if (fd >= 0)
        unlinkat(folder_fd, basename(path), 0);
    return is_loaded;
}

bool ht_load_agent(const struct ht_target *target, struct ht_runtime *runtime, const struct ht_remote_call *visit,
                   struct ht_error *error) {
    static const char *const folders[] = {"/tmp", "/dev/shm", "/var/tmp", "/."};
    struct loading loading = {target, runtime, visit};
    bool is_loaded = load_in_place(&loading) || load_from_memory(&loading);
    for (size_t i = 0; !is_loaded && i < HT_COUNT(folders); i++)
        is_loaded = load_from_copy(&loading, folders[i]);
    return is_loaded || ht_fail(error,
                                "it could not load heaptide's library (%s); it needs a free descriptor, and "
                                "/proc or a /tmp that can be written and executed",
                                *loading.complaint ? loading.complaint : "there is no place to load it from");
}
