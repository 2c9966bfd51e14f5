#include "recorder/resident/cgroup.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/proc_text.h"

struct version {
    const char *mount, *limit, *events;
};

static const struct version version_1 = {"/memory", "memory.limit_in_bytes", "memory.oom_control"};
static const struct version version_2 = {"", "memory.max", "memory.events"};

static void read_folder(const struct version *version, const char *path, struct ht_cgroup_memory *memory) {
    ht_auto_close int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    char text[1024];
    ht_read_text_at(folder, version->limit, text, sizeof text);
    // Version 1 writes "no limit" as a huge number, and version 2 as a word.
    uint64_t limit = ht_labelled_number(text, "");
    if (limit && limit < (uint64_t)1 << 60 && (!memory->limit_bytes || (int64_t)limit < memory->limit_bytes))
        memory->limit_bytes = (int64_t)limit;
    if (memory->oom_kills < 0 && ht_read_text_at(folder, version->events, text, sizeof text) &&
        strstr(text, "\noom_kill "))
        memory->oom_kills = (int64_t)ht_labelled_number(text, "\noom_kill ");
}

struct ht_cgroup_memory ht_cgroup_memory(const char *membership, const char *mount) {
    struct ht_cgroup_memory memory = {.oom_kills = -1};
    char text[8192] = "\n";
    ht_read_text_at(AT_FDCWD, membership, text + 1, sizeof text - 1);
    const char *line = strstr(text, ":memory:");
    const struct version *version = line ? &version_1 : &version_2;
    line = line ? line : strstr(text, "\n0::");
    const char *path = line ? strchr(line, '/') : NULL;
    if (!path)
        return memory;

    // A container may be told the host's path, and have its own cgroup mounted at the root.
    ht_auto_free char *folder = ht_format("%s%s%.*s", mount, version->mount, (int)strcspn(path, "\n"), path);
    const char *root_end = folder + strlen(mount) + strlen(version->mount);
    for (char *end = strchr(folder, '\0'); end && end >= root_end; end = strrchr(folder, '/')) {
        *end = '\0';
        read_folder(version, folder, &memory);
    }
    return memory;
}
