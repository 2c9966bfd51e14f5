#include "agent/modules.h"

#include <fcntl.h>
#include <sys/auxv.h>

#include "agent/agent.h"
#include "agent/pages.h"
#include "agent/python.h"
#include "agent/stack_table.h"
#include "agent/system.h"

struct ht_modules ht_modules;

// A copy of the agent that is built into a program shares its module with the user's own code.
#ifdef HT_WITHOUT_HOOKS
#define IS_OWN_LIBRARY false
#else
#define IS_OWN_LIBRARY true
#endif

enum { REMEMBERED_MODULES = 256 };

struct module {
    struct ht_object object;
    const uint8_t *eh_frame_hdr;
    uint32_t path, build_id; // Texts.
    uintptr_t base;
    const void *dynamic;
    bool is_fleeting; // glibc unloads it unseen, so nothing about it is cached.
    uint64_t generation;
};

// Under the lock.
static struct known {
    size_t count;
    char line[2 * HT_LEDGER_TEXT_BYTES];
    struct module modules[REMEMBERED_MODULES]; // A ring.
} *known;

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

bool ht_modules_start(void) {
    unsigned set_bits = ht_settings.level != HT_LEVEL_SAMPLE ? 14 : 11;
    if (!known)
        find_object = ht_address_in(ht_definer_of(_r_debug.r_map, "_dl_find_object"), "_dl_find_object");
    // Emulators answer only for the first link, and it fails once the main thread has gone.
    if (!known && getauxval(AT_BASE) &&
        ht_syscall(SYS_readlink, "/proc/self/exe", program_path, sizeof program_path - 1) < 0)
        ht_syscall(SYS_readlink, "/proc/thread-self/exe", program_path, sizeof program_path - 1);
    ht_modules.closing = 0;
    ht_cache_init(&ht_modules.sites, ht_pages_take(HT_CACHE_BYTES(set_bits)), set_bits);
    known = ht_pages_take(sizeof *known);
    return known && ht_modules.sites.entries;
}

static bool find_object_at(uintptr_t address, struct ht_object *object) {
    struct found_object found;
    if (find_object)
        return find_object(address, &found) == 0 && ht_object_describe(found.map, object);
    // Before glibc 2.35. Our dlclose waits for the lock before it lets the list lose an object.
    if (ht_load(ht_modules.closing))
        return false;
    ht_each_link (map)
        if (address >= map->l_addr && ht_object_describe(map, object) && ht_object_holds(object, address))
            return true;
    return false;
}

static uint32_t intern_build_id(const struct ht_object *object) {
    for (const ElfW(Phdr) *segment = object->segments; segment < object->segments + object->segment_count; segment++) {
        uintptr_t next = object->map->l_addr + segment->p_vaddr, end = next + segment->p_memsz;
        size_t alignment = segment->p_align == 8 ? 8 : 4;
        if (segment->p_type != PT_NOTE || !ht_object_holds(object, next) || !ht_is_readable(next))
            continue;
        while (next + sizeof(ElfW(Nhdr)) <= end) {
            const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)next;
            uintptr_t contents = ht_round_up((uintptr_t)(note + 1) + note->n_namesz, alignment);
            if (note->n_type == NT_GNU_BUILD_ID && contents + note->n_descsz <= end && note->n_namesz == sizeof "GNU" &&
                memcmp(note + 1, "GNU", sizeof "GNU") == 0)
                return ht_text_intern((const void *)contents, note->n_descsz);
            next = ht_round_up(contents + note->n_descsz, alignment);
        }
    }
    return 0;
}

// A line of /proc/self/maps is "start-end permissions offset device inode path".
static uint32_t intern_path_if_mapped_at(const char *line, uintptr_t address) {
    uintptr_t start = ht_scan_number(&line, 16);
    line++;
    if (address < start || address >= ht_scan_number(&line, 16))
        return 0;
    line += strcspn(line, "/[");
    return *line ? ht_text_intern(line, strlen(line)) : 0;
}

static uint32_t intern_mapped_path(uintptr_t address) {
    long fd = ht_syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC), got;
    uint32_t path = 0;
    char *text = known->line;
    for (size_t kept = 0; !path && (got = ht_syscall(SYS_read, fd, text + kept, sizeof known->line - kept)) > 0;) {
        char *line = text, *end = text + kept + got;
        for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1) {
            *newline = '\0';
            path = path ? path : intern_path_if_mapped_at(line, address);
        }
        kept = (size_t)(end - line);
        memmove(text, line, kept);
    }
    ht_syscall(SYS_close, fd);
    return path;
}

// The loader has no name for the program, and keeps a relative name as it was given, before any chdir.
static uint32_t intern_path(const struct ht_object *object) {
    const char *name = object->map->l_name;
    if (!*name && *program_path)
        name = program_path;
    uint32_t path = name[0] == '/' || ht_load(ht_is_confined) ? 0 : intern_mapped_path(object->start);
    return path ? path : ht_text_intern(name, strlen(name));
}

// Not every dlclose comes through our hook.
static bool is_still_loaded(const struct module *module, uintptr_t address) {
    struct found_object found = {.map = _r_debug.r_map};
    if (find_object && find_object(address, &found))
        return false;
    while (!find_object && found.map && found.map != module->object.map)
        found.map = found.map->l_next;
    return found.map && found.map == module->object.map && found.map->l_addr == module->base &&
           found.map->l_ld == module->dynamic;
}

static const struct module *module_at(uint64_t generation, uintptr_t address) {
    for (size_t i = 0; i < ht_min(known->count, (size_t)REMEMBERED_MODULES); i++) {
        struct module *module = &known->modules[i];
        if (module->generation != generation || !ht_object_holds(&module->object, address))
            continue;
        if ((!find_object && ht_load(ht_modules.closing)) || is_still_loaded(module, address))
            return module;
        module->object.end = module->object.start;
        ht_cache_drop_all(&ht_modules.sites);
    }

    struct ht_object object;
    if (!find_object_at(address, &object))
        return NULL;
    const ElfW(Phdr) *tables = ht_object_segment(&object, PT_GNU_EH_FRAME);
    struct module *module = &known->modules[known->count++ % REMEMBERED_MODULES];
    *module = (struct module){.object = object,
                              .eh_frame_hdr = tables ? (const uint8_t *)(object.map->l_addr + tables->p_vaddr) : NULL,
                              .path = intern_path(&object),
                              .build_id = intern_build_id(&object),
                              .base = object.map->l_addr,
                              .dynamic = object.map->l_ld,
                              .is_fleeting = strstr(object.map->l_name, "/gconv/"),
                              .generation = generation};
    if (IS_OWN_LIBRARY)
        ht_python_consider(object.map);
    return module;
}

HT_COLD union ht_code_site ht_code_site_learn(uint64_t generation, uintptr_t return_address) {
    union ht_code_site site = {.frame = ht_markers.unknown_code};
    uintptr_t call = return_address - 1;
    if (!ht_lock())
        return site;
    const struct module *module = module_at(generation, call);
    site.rule = ht_cfi_rule(module ? module->eh_frame_hdr : NULL, call);
    if (module && module->dynamic == _DYNAMIC && IS_OWN_LIBRARY)
        site.frame = 0;
    else if (module)
        site.frame = ht_frame_intern(
            (struct ht_ledger_frame){HT_FRAME_NATIVE, module->build_id, module->path, (uint32_t)(call - module->base)});
    if (!module || !module->is_fleeting)
        ht_cache_put(&ht_modules.sites, generation, return_address, site.word);
    ht_unlock();
    return site;
}

uintptr_t ht_frame_address(const struct ht_ledger_frame *frame) {
    for (size_t i = 0; i < ht_min(known->count, (size_t)REMEMBERED_MODULES); i++) {
        const struct module *module = &known->modules[i];
        if (module->path == frame->place && module->build_id == frame->name &&
            module->generation == ht_load(ht_modules.sites.generation))
            return module->base + frame->position;
    }
    return 0;
}
