#include "agent/loader/objects.h"

#include <fcntl.h>
#include <sys/auxv.h>

#include "agent/core/system.h"
#include "base/proc_text.h"
#include "ledger/ledger.h"

struct ht_objects ht_objects;

// glibc's struct dl_find_object, which older headers lack.
struct found_object {
    uint64_t flags;
    void *start, *end;
    const struct link_map *map;
    uint64_t reserved[16];
};

static int (*find_object)(uintptr_t address, struct found_object *result);

// Read at the start, before any chroot or seccomp filter. Empty if the loader was run as a command.
static char program_path[HT_LEDGER_TEXT_BYTES];

void ht_objects_start(void) {
    static bool has_started;
    if (has_started)
        return;
    has_started = true;
    find_object = ht_address_from(_r_debug.r_map, "_dl_find_object");
    // Emulators answer only for the first link, and it fails once the main thread has gone.
    if (getauxval(AT_BASE) &&
        ht_syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program_path, sizeof program_path - 1) < 0)
        ht_syscall(SYS_readlinkat, AT_FDCWD, "/proc/thread-self/exe", program_path, sizeof program_path - 1);
}

const char *ht_program_path(void) {
    return program_path;
}

bool ht_objects_can_be_found(void) {
    return find_object || !ht_load(ht_objects.closing);
}

bool ht_object_at(uintptr_t address, struct ht_object *object) {
    struct found_object found;
    if (find_object)
        return find_object(address, &found) == 0 && ht_object_describe(found.map, object);
    if (!ht_objects_can_be_found())
        return false;
    ht_each_link (map)
        if (address >= map->l_addr && ht_object_describe(map, object) && ht_object_holds(object, address))
            return true;
    return false;
}

bool ht_link_is_at(const struct link_map *map, uintptr_t address) {
    struct found_object found = {.map = _r_debug.r_map};
    if (find_object && find_object(address, &found))
        return false;
    while (!find_object && found.map && found.map != map)
        found.map = found.map->l_next;
    return found.map && found.map == map;
}

const void *ht_object_note(const struct ht_object *object, const char owner[4], uint32_t type, size_t *length) {
    for (const ElfW(Phdr) *segment = object->segments; segment < object->segments + object->segment_count; segment++) {
        uintptr_t next = object->map->l_addr + segment->p_vaddr, end = next + segment->p_memsz;
        size_t alignment = segment->p_align == 8 ? 8 : 4;
        if (segment->p_type != PT_NOTE || !ht_object_holds(object, next) || !ht_is_readable(next))
            continue;
        while (next + sizeof(ElfW(Nhdr)) <= end) {
            const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)next;
            uintptr_t contents = ht_round_up((uintptr_t)(note + 1) + note->n_namesz, alignment);
            *length = note->n_descsz;
            if (note->n_type == type && contents + note->n_descsz <= end && note->n_namesz == 4 &&
                memcmp(note + 1, owner, 4) == 0)
                return (const void *)contents;
            next = ht_round_up(contents + note->n_descsz, alignment);
        }
    }
    return NULL;
}

const uint8_t *ht_object_unwind_tables(const struct ht_object *object) {
    const ElfW(Phdr) *tables = ht_object_segment(object, PT_GNU_EH_FRAME);
    return tables ? (const uint8_t *)(object->map->l_addr + tables->p_vaddr) : NULL;
}

struct path_search {
    uintptr_t address;
    const char *path;
};

// A line of /proc/self/maps is "start-end permissions offset device inode path".
static bool look_for_path(void *context, const char *line) {
    struct path_search *search = context;
    uintptr_t start = ht_scan_number(&line, 16);
    line++;
    if (search->address < start || search->address >= ht_scan_number(&line, 16))
        return true;
    line += strcspn(line, "/[");
    search->path = *line ? line : NULL;
    return false;
}

// The loader has no name for the program, and keeps a relative name as it was given, before any chdir.
const char *ht_object_path(const struct ht_object *object, char *room, size_t capacity) {
    const char *name = object->map->l_name;
    if (!*name && *program_path)
        name = program_path;
    if (strcmp(name, "linux-vdso.so.1") == 0)
        return "[vdso]";
    struct path_search search = {object->start};
    if (name[0] != '/' && !ht_load(ht_is_sandboxed))
        ht_each_line_of("/proc/thread-self/maps", room, capacity, look_for_path, &search);
    return search.path ? search.path : name;
}

bool ht_object_is_transient(const struct ht_object *object) {
    return strstr(object->map->l_name, "/gconv/");
}
