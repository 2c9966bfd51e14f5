#include "recorder/resident/cgroup.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/proc_text.h"

struct version {
    const char *mount, *limit, *events, *usage;
    const char *cached[2]; // Labels in memory.stat.
};

static const struct version version_1 = {"/memory",
                                         "memory.limit_in_bytes",
                                         "memory.oom_control",
                                         "memory.usage_in_bytes",
                                         {"\ntotal_inactive_file ", "\ntotal_active_file "}};
static const struct version version_2 = {
    "", "memory.max", "memory.events", "memory.current", {"\ninactive_file ", "\nactive_file "}};

// Visits the cgroup's folder and those above it.
static void each_folder(const char *membership, const char *mount,
                        void visit(const struct version *version, int folder, void *context), void *context) {
    char text[8192] = "\n";
    ht_read_text_at(AT_FDCWD, membership, text + 1, sizeof text - 1);
    const char *line = strstr(text, ":memory:");
    const struct version *version = line ? &version_1 : &version_2;
    line = line ? line : strstr(text, "\n0::");
    const char *own = line ? strchr(line, '/') : NULL;
    if (!own)
        return;

    // A container may be told the host's path, and have its own cgroup mounted at the root.
    ht_auto_free char *path = ht_format("%s%s%.*s", mount, version->mount, (int)strcspn(own, "\n"), own);
    const char *root_end = path + strlen(mount) + strlen(version->mount);
    for (char *end = strchr(path, '\0'); end && end >= root_end; end = strrchr(path, '/')) {
        *end = '\0';
        ht_auto_close int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        visit(version, folder, context);
    }
}

// Version 1 writes "no limit" as a huge number, and version 2 as a word. Either gives 0.
static int64_t bytes_in(int folder, const char *name) {
    char text[32];
    ht_read_text_at(folder, name, text, sizeof text);
    uint64_t bytes = ht_labelled_number(text, "");
    return bytes < (uint64_t)1 << 60 ? (int64_t)bytes : 0;
}

static void read_memory(const struct version *version, int folder, void *context) {
    struct ht_cgroup_memory *memory = context;
    int64_t limit_bytes = bytes_in(folder, version->limit);
    if (limit_bytes && (!memory->limit_bytes || limit_bytes < memory->limit_bytes))
        memory->limit_bytes = limit_bytes;
    char text[1024];
    if (memory->oom_kills < 0 && ht_read_text_at(folder, version->events, text, sizeof text) &&
        strstr(text, "\noom_kill "))
        memory->oom_kills = (int64_t)ht_labelled_number(text, "\noom_kill ");
}

struct ht_cgroup_memory ht_cgroup_memory(const char *membership, const char *mount) {
    struct ht_cgroup_memory memory = {.oom_kills = -1};
    each_folder(membership, mount, read_memory, &memory);
    return memory;
}

static void read_room(const struct version *version, int folder, void *context) {
    struct ht_cgroup_room *room = context;
    int64_t limit_bytes = bytes_in(folder, version->limit);
    if (!limit_bytes)
        return;
    char text[8192] = "\n";
    ht_read_text_at(folder, "memory.stat", text + 1, sizeof text - 1);
    int64_t free_bytes = limit_bytes - bytes_in(folder, version->usage);
    for (size_t i = 0; i < HT_COUNT(version->cached); i++)
        free_bytes += (int64_t)ht_min(ht_labelled_number(text, version->cached[i]), (uint64_t)limit_bytes);
    if (!room->limit_bytes || free_bytes < room->free_bytes)
        *room = (struct ht_cgroup_room){limit_bytes, free_bytes};
}

struct ht_cgroup_room ht_cgroup_room(const char *membership, const char *mount) {
    struct ht_cgroup_room room = {0};
    each_folder(membership, mount, read_room, &room);
    return room;
}
