#include "recorder/waits/code.h"

#include <limits.h>
#include <link.h>

#include "base/proc.h"
#include "base/search.h"
#include "recorder/remote/object.h"

static void forget_modules(struct ht_remote_code *code) {
    ht_vector_each (module, &code->modules)
        free(module->path);
    ht_vector_free(&code->modules);
}

void ht_remote_code_forget(struct ht_remote_code *code) {
    forget_modules(code);
    ht_vector_free(&code->sites);
    ht_map_free(&code->site_ids);
}

static struct ht_remote_module *module_at(const struct ht_remote_code *code, uintptr_t address) {
    struct ht_remote_module *modules = code->modules.items;
    size_t first = ht_first_where(at, 0, code->modules.count, modules[at].end > address);
    return first < code->modules.count && modules[first].start <= address ? &modules[first] : NULL;
}

// A module's mappings follow each other.
static void list_modules(struct ht_remote_code *code, char *maps) {
    const char *file = "";
    uintptr_t header = 0;
    for (const char *line = strsep(&maps, "\n"); maps; line = strsep(&maps, "\n")) {
        struct ht_mapping mapping = ht_mapping_parse(line);
        bool is_file = *mapping.name == '/' || strcmp(mapping.name, "[vdso]") == 0;
        if (is_file && strcmp(mapping.name, file) != 0) {
            file = mapping.name;
            header = mapping.offset ? 0 : mapping.start;
        }
        if (mapping.is_code)
            ht_vector_push(&code->modules, (struct ht_remote_module){mapping.start, mapping.end, is_file ? header : 0,
                                                                     ht_copy_text(mapping.name)});
    }
}

bool ht_remote_code_refresh(struct ht_remote_code *code) {
    if (!code->may_refresh)
        return false;
    code->may_refresh = false;
    ht_auto_free char *name = ht_format("task/%d/maps", code->tid);
    ht_auto_vector ht_buffer maps = ht_proc_contents(code->pid, name);
    if (!*maps.items)
        return false;
    ht_auto_vector ht_remote_modules old = code->modules;
    code->modules = (ht_remote_modules){0};
    list_modules(code, (char *)maps.items);
    ht_vector_each (known, &old) {
        struct ht_remote_module *module = module_at(code, known->start);
        bool is_same = module && module->header == known->header && module->end == known->end;
        free(is_same ? module->path : known->path);
        if (is_same)
            *module = *known;
    }
    return true;
}

static void read_build_id(struct ht_remote_module *module, const ElfW(Phdr) *segment) {
    uintptr_t next = module->base + segment->p_vaddr, end = next + segment->p_memsz;
    size_t alignment = segment->p_align == 8 ? 8 : 4;
    struct {
        ElfW(Nhdr) header;
        char name[sizeof "GNU"];
    } note;
    while (!*module->build_id.text && next + sizeof note <= end &&
           ht_remote_read(HT_OPEN_THREAD, next, &note, sizeof note)) {
        uintptr_t contents = ht_round_up(next + sizeof note.header + note.header.n_namesz, alignment);
        if (note.header.n_type == NT_GNU_BUILD_ID && memcmp(note.name, "GNU", sizeof "GNU") == 0) {
            uint8_t id[HT_BUILD_ID_MAX_BYTES];
            size_t length = ht_min(note.header.n_descsz, sizeof id);
            module->build_id = ht_build_id_of_bytes(ht_peek_bytes(id, (void *)contents, length), length);
        }
        next = ht_round_up(contents + note.header.n_descsz, alignment);
    }
}

// The kernel's path has its links resolved. The agent prefers the loader's, if that is absolute.
static void take_loaders_name(const struct ht_remote_code *code, struct ht_remote_module *module, uintptr_t dynamic) {
    struct link_map map = {.l_next = (struct link_map *)code->link_maps};
    while (map.l_next && (uintptr_t)map.l_ld != dynamic)
        ht_peek_bytes(&map, map.l_next, sizeof map);
    char name[PATH_MAX] = "";
    for (size_t i = 0; dynamic && (uintptr_t)map.l_ld == dynamic && i < sizeof name - 1 && (!i || name[i - 1]); i++)
        name[i] = ht_peek(char, (uintptr_t)map.l_name + i);
    if (*name == '/') {
        free(module->path);
        module->path = ht_copy_text(name);
    }
}

static void describe(const struct ht_remote_code *code, struct ht_remote_module *module) {
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[HT_MOST_SEGMENTS];
    if (!ht_loaded_headers(HT_OPEN_THREAD, module->header, &header, segments)) {
        module->header = 0;
        return;
    }
    const ElfW(Phdr) *end = segments + header.e_phnum;
    for (const ElfW(Phdr) *segment = end; segment-- > segments;)
        if (segment->p_type == PT_LOAD)
            module->base = module->header - (segment->p_vaddr - segment->p_offset);
    for (const ElfW(Phdr) *segment = segments; segment < end; segment++) {
        if (segment->p_type == PT_GNU_EH_FRAME)
            module->eh_frame_hdr = (const uint8_t *)(module->base + segment->p_vaddr);
        else if (segment->p_type == PT_NOTE)
            read_build_id(module, segment);
        else if (segment->p_type == PT_DYNAMIC)
            take_loaders_name(code, module, module->base + segment->p_vaddr);
    }
}

const struct ht_remote_module *ht_remote_code_module(struct ht_remote_code *code, uintptr_t address) {
    struct ht_remote_module *module = module_at(code, address);
    if (module && module->header && !module->is_described) {
        describe(code, module);
        module->is_described = true;
    }
    return module;
}

uint32_t ht_remote_code_site(struct ht_remote_code *code, uintptr_t return_address) {
    uint32_t id = ht_map_get(&code->site_ids, return_address);
    if (id)
        return id - 1;
    uintptr_t call = return_address - 1;
    if (!module_at(code, call))
        ht_remote_code_refresh(code);
    const struct ht_remote_module *module = ht_remote_code_module(code, call);
    struct ht_remote_site site = {return_address, ht_cfi_rule(module ? module->eh_frame_hdr : NULL, call)};
    id = (uint32_t)ht_vector_push(&code->sites, site);
    if (module)
        *ht_map_insert(&code->site_ids, return_address) = id + 1;
    return id;
}

uint32_t ht_remote_code_frame(struct ht_remote_code *code, uint32_t site) {
    struct ht_remote_site *known = &code->sites.items[site];
    if (known->frame)
        return known->frame;
    uintptr_t call = known->return_address - 1;
    const struct ht_remote_module *module = module_at(code, call);
    if (!module || !module->header)
        return ht_generated_frame_at(code->interner, code->pid, call);
    if (module == module_at(code, code->agent_code))
        return 0;
    struct ht_frame frame = {HT_FRAME_NATIVE, .address = (uint32_t)(call - module->base)};
    frame.module = ht_interner_string(code->interner, module->path);
    frame.build_id = ht_interner_string(code->interner, module->build_id.text);
    return known->frame = ht_interner_native_frame(code->interner, frame, code->pid);
}
