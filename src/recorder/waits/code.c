#include "recorder/waits/code.h"

#include <limits.h>
#include <link.h>

#include "arch/calls.h"
#include "base/proc.h"
#include "base/search.h"
#include "recorder/remote/object.h"

struct ht_remote_module {
    uintptr_t start, end; // Of one executable mapping.
    uintptr_t header;     // Where the file's start is mapped; 0 for generated code.
    char *path;

    bool is_described; // The rest is filled in when first needed.
    uintptr_t base;
    const uint8_t *eh_frame_hdr;
    struct ht_build_id build_id;
};

void ht_remote_code_forget(struct ht_remote_code *code) {
    ht_vector_each (module, &code->modules)
        free(module->path);
    ht_vector_free(&code->modules);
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

// Reads the list of modules again, if `may_refresh`. Returns whether it did.
static bool refresh(struct ht_remote_code *code) {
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

// NULL if the address is in no executable mapping of the list. Valid until the list is read again.
static const struct ht_remote_module *described_module_at(struct ht_remote_code *code, uintptr_t address) {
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
        refresh(code);
    const struct ht_remote_module *module = described_module_at(code, call);
    struct ht_remote_site site = {return_address,
                                  module ? ht_module_rule(module->eh_frame_hdr, call) : HT_RULE_FRAME_POINTER};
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

// The kernel tells a blocked thread's stack pointer and instruction, but not its frame pointer. Unwinding learns it
// from the first function that has saved it, and the search below is for when a function needs it before that. A
// frame's variables may hold return addresses that earlier calls left behind. So the search starts past the room that
// the prologue takes, and prefers an address whose call leads to this very function.

enum { FARTHEST_BYTES = 256 << 10 };

enum caller { NO_CALLER, OF_ANOTHER_FUNCTION, OF_ANY_FUNCTION, OF_THIS_FUNCTION };

// A call of another function may yet be the right one, since that function may have ended with a jump.
static enum caller caller_at(struct ht_remote_code *code, uintptr_t return_address, uintptr_t function) {
    uint8_t call[HT_LONGEST_CALL], callee[HT_PLT_JUMP_BYTES];
    int32_t distance;
    const struct ht_remote_module *module = described_module_at(code, return_address - 1);
    if (!module || !ht_remote_read(HT_OPEN_THREAD, return_address - sizeof call, call, sizeof call))
        return NO_CALLER;
    enum ht_call_kind kind = ht_call_before(call, &distance);
    uintptr_t target = return_address + (uintptr_t)(intptr_t)distance;
    if (kind == HT_INDIRECT_CALL)
        return OF_ANY_FUNCTION;
    if (kind == HT_NO_CALL) // A signal handler returns to code that never called it.
        return ht_module_rule(module->eh_frame_hdr, return_address - 1).kind == HT_RULE_SIGNAL ? OF_ANY_FUNCTION
                                                                                               : NO_CALLER;
    if (target == function)
        return OF_THIS_FUNCTION;
    return ht_remote_read(HT_OPEN_THREAD, target, callee, sizeof callee) && ht_is_plt_jump(callee)
               ? OF_ANY_FUNCTION
               : OF_ANOTHER_FUNCTION;
}

// Returns whether the answer is a sure one.
static bool search(struct ht_remote_code *code, uintptr_t start, uintptr_t function, uintptr_t *found) {
    *found = 0;
    uintptr_t words[2]; // The caller's frame pointer, and the return address.
    for (uintptr_t at = ht_round_up(start, sizeof words);
         at - start < FARTHEST_BYTES && ht_remote_read(HT_OPEN_THREAD, at, words, sizeof words); at += sizeof words) {
        enum caller caller = caller_at(code, ht_return_address(words[1]), function);
        bool is_sure = caller == OF_THIS_FUNCTION || (caller == OF_ANY_FUNCTION && at - start <= HT_MOST_PUSHED_BYTES);
        if (is_sure || (caller && !*found))
            *found = at;
        if (is_sure)
            return true;
    }
    return false;
}

static uintptr_t find_frame(struct ht_remote_code *code, uintptr_t start, uintptr_t function) {
    uintptr_t found;
    // The caller may be in a library that is newer than the list.
    if (!search(code, start, function, &found) && refresh(code))
        search(code, start, function, &found);
    return found;
}

// The function that the direct call before a return address enters, through a PLT or not. 0 for any other code.
static uintptr_t callee_before(uintptr_t return_address) {
    uint8_t call[HT_LONGEST_CALL], entry[HT_PLT_JUMP_BYTES];
    int32_t distance;
    if (ht_call_before(ht_peek_bytes(call, (const void *)(return_address - sizeof call), sizeof call), &distance) !=
        HT_DIRECT_CALL)
        return 0;
    uintptr_t target = return_address + (uintptr_t)(intptr_t)distance;
    if (ht_remote_read(HT_OPEN_THREAD, target, entry, sizeof entry) && ht_is_plt_jump(entry))
        ht_remote_read(HT_OPEN_THREAD, ht_plt_slot(entry, target), &target, sizeof target);
    return target;
}

static struct ht_cfi_extent function_around(struct ht_remote_code *code, uintptr_t address) {
    const struct ht_remote_module *module = described_module_at(code, address);
    struct ht_cfi_extent extent = ht_cfi_extent(module ? ht_cfi_description(module->eh_frame_hdr, address) : NULL);
    return address >= extent.start && address < extent.end ? extent : (struct ht_cfi_extent){0};
}

// The return address of a function's call of another. 0 unless there is exactly one.
static uintptr_t only_call(struct ht_cfi_extent caller, uintptr_t callee) {
    enum { LONGEST_FUNCTION_BYTES = 16 << 10 };
    uintptr_t found = 0;
    if (!callee || caller.end - caller.start > LONGEST_FUNCTION_BYTES)
        return 0;
    for (uintptr_t end = caller.start + HT_SHORTEST_CALL; end <= caller.end; end += HT_INSTRUCTION_ALIGNMENT) {
        if (callee_before(end) != callee)
            continue;
        if (found)
            return 0;
        found = end;
    }
    return found;
}

uintptr_t ht_find_frame_pointer(struct ht_remote_code *code, struct ht_registers registers) {
    uintptr_t function = function_around(code, registers.pc - 1).start;
    uint8_t prologue[HT_PROLOGUE_BYTES] = {0};
    uintptr_t start = registers.sp - (function ? 0 : sizeof(uintptr_t));
    if (function &&
        ht_remote_read(HT_OPEN_THREAD, function, prologue, ht_min(registers.pc - function, sizeof prologue)))
        start += ht_prologue_room(prologue);
    return find_frame(code, start, function);
}

bool ht_find_frame_beyond_leaf(struct ht_remote_code *code, struct ht_registers *registers, union ht_rule rule) {
    uintptr_t words[2], start = registers->sp + rule.cfa_words * sizeof start, found = find_frame(code, start, 0);
    if (!found || !ht_remote_read(HT_OPEN_THREAD, found, words, sizeof words))
        return false;
    uintptr_t link = only_call(function_around(code, callee_before(ht_return_address(words[1]))),
                               function_around(code, registers->pc - 1).start);
    if (link) {
        *registers = (struct ht_registers){link, start, found};
        return true;
    }
    *registers = (struct ht_registers){ht_return_address(words[1]), found + sizeof words, words[0]};
    // The frame pointer points at the slot in which its function has saved the one before.
    uint32_t site = ht_remote_code_site(code, registers->pc);
    rule = code->sites.items[site].rule;
    if (rule.kind == HT_RULE_FROM_SP && rule.fp_words)
        registers->sp = registers->fp - ht_rule_fp_slot(rule, rule.cfa_words * sizeof start);
    return registers->sp > found;
}
