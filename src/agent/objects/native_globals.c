#include "agent/objects/native_globals.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>

#include "agent/core/system.h"
#include "agent/core/top_k.h"
#include "agent/loader/next.h"
#include "agent/loader/objects.h"
#include "agent/objects/address_space.h"
#include "agent/objects/known_blocks.h"
#include "agent/objects/native_heap.h"
#include "agent/objects/weak_pointers.h"

enum { WORD = sizeof(uintptr_t), MOST_UNNAMED_WORDS = 1 << 14 };

enum round { PROGRAM, LIBRARIES, INTERPRETER, ALLOCATOR, NEVER };

// The object whose globals are being read.
static struct module {
    struct ht_object object;
    enum round round;
    bool is_libc, has_read_symbols;
    HT_SCRATCH_ARRAY(struct ht_top_k_item) variables; // Those of several words, by their addresses in the file.
    size_t unnamed_words;
    uintptr_t base; // What makes a position of the address of the word that is being read.
} module;

static const char *path_of(const struct ht_object *object) {
    static char room[2 * PATH_MAX];
    return ht_object_path(object, room, sizeof room);
}

static uint32_t label_in(const struct ht_object *object, enum ht_graph_label kind, uint64_t position) {
    static const struct link_map *last;
    static uint32_t build_id, path;
    if (object->map != last) {
        size_t length = 0;
        const char *id = ht_object_build_id(object, &length), *name = path_of(object);
        char digits[128];
        length = id ? ht_min(2 * length, sizeof digits) : 0;
        for (size_t i = 0; i < length; i++)
            digits[i] = "0123456789abcdef"[(uint8_t)id[i / 2] >> (i % 2 ? 0 : 4) & 15];
        last = object->map;
        build_id = ht_graph_text(digits, length);
        path = ht_graph_text(name, strlen(name));
    }
    return ht_graph_label((struct ht_label){kind, build_id, .file = path, .position = position});
}

uint32_t ht_frame_label(uintptr_t address) {
    struct ht_object object;
    return ht_object_at(address, &object) ? label_in(&object, HT_LABEL_NATIVE_STACK, address - object.map->l_addr)
                                          : ht_graph_label((struct ht_label){HT_LABEL_NATIVE_STACK});
}

static bool read_at(long fd, void *out, size_t size, uint64_t offset) {
    return ht_syscall(SYS_pread64, fd, out, size, offset) == (long)size;
}

static void read_symbols(long fd, const ElfW(Shdr) *section) {
    static ElfW(Sym) symbols[2048];
    for (uint64_t at = 0; at < section->sh_size; at += sizeof symbols) {
        size_t size = ht_min(section->sh_size - at, sizeof symbols);
        if (!read_at(fd, symbols, size, section->sh_offset + at))
            return;
        for (size_t i = 0; i < size / sizeof *symbols; i++) {
            const ElfW(Sym) *symbol = &symbols[i];
            unsigned type = ELF64_ST_TYPE(symbol->st_info);
            uint64_t position = symbol->st_value + (type == STT_TLS ? HT_GRAPH_THREAD_LOCAL : 0);
            if ((type == STT_OBJECT || type == STT_TLS) && symbol->st_size > WORD)
                ht_scratch_push(module.variables) = (struct ht_top_k_item){position, symbol->st_size};
        }
    }
}

// The recorder finds the names. Only the extents matter here: the words of one variable must be one source, or a
// container whose header has two pointers would share its contents with itself.
static void read_variables(void) {
    module.has_read_symbols = true;
    long fd = ht_syscall(SYS_openat, AT_FDCWD, path_of(&module.object), O_RDONLY | O_NONBLOCK);
    ElfW(Ehdr) header = {0};
    ElfW(Shdr) section;
    if (fd < 0)
        return;
    read_at(fd, &header, sizeof header, 0);
    for (size_t i = 0; i < header.e_shnum && read_at(fd, &section, sizeof section, header.e_shoff + i * sizeof section);
         i++)
        if (section.sh_type == SHT_SYMTAB || section.sh_type == SHT_DYNSYM)
            read_symbols(fd, &section);
    ht_syscall(SYS_close, fd);
    ht_top_k_sort(module.variables.items, module.variables.count);
}

// A stripped file may have an array of millions of pointers. Beyond a limit, its words are one source with no name.
static uint32_t label_of(uint64_t position) {
    if (module.round == INTERPRETER)
        return ht_bare_labels[HT_LABEL_INTERPRETER];
    if (!module.has_read_symbols)
        read_variables();
    size_t count = ht_top_k_rank(module.variables.items, module.variables.count, position);
    const struct ht_top_k_item *variable = count ? &module.variables.items[count - 1] : NULL;
    if (variable && position - variable->key < variable->size)
        position = variable->key;
    else if (++module.unnamed_words > MOST_UNNAMED_WORDS)
        position = 0;
    return label_in(&module.object, HT_LABEL_NATIVE_GLOBAL, position);
}

// glibc's bins point to the headers of free chunks, whose first word is the last of the block before.
static bool is_chunk_header(uintptr_t word) {
    struct ht_known_block block = ht_known_block_around(word);
    return block.row && word != block.start && word % (2 * (size_t)WORD) == 0 &&
           word + WORD >= block.start + block.size;
}

// An allocator's lists keep the addresses of blocks that it has given out. But tcmalloc has two tiny blocks of its own.
static bool holds_nothing(const uintptr_t *address) {
    if (module.round == ALLOCATOR)
        return ht_known_block_around(*address).size > 2 * (size_t)WORD;
    return module.round == INTERPRETER ? ht_is_spent_free_list_entry(address)
                                       : module.is_libc && is_chunk_header(*address);
}

static void hold_global(const uintptr_t *address) {
    if (ht_native_is_wanted(*address) && !holds_nothing(address))
        ht_native_hold(label_of((uintptr_t)address - module.base), *address);
}

static enum round round_of(const struct ht_object *object) {
    const struct link_map *map = object->map;
    if (ht_interpreter.layout && ht_object_holds(object, (uintptr_t)ht_interpreter.runtime))
        return INTERPRETER;
    if (map == _r_debug.r_map)
        return PROGRAM;
    if (ht_object_is_own(object))
        return NEVER;
    return map == ht_next.allocator.map ? ALLOCATOR : LIBRARIES;
}

// glibc tells debuggers where a link map has its object's number in the DTV: a width, a count and an offset.
static const uint32_t *number_field(void) {
    static const uint32_t *field;
    return field = field ? field : ht_address_in(ht_libc_from(_r_debug.r_map), "_thread_db_link_map_l_tls_modid");
}

// An entry of the DTV is 0 or odd until the thread has used the object's variables by way of it.
static void hold_thread_locals(const struct ht_walk_request *request, size_t size) {
    const size_t number = number_field() ? *(const size_t *)((const char *)module.object.map + number_field()[2]) : 0;
    for (size_t i = 0; number && i < request->thread_count; i++) {
        size_t count;
        const uintptr_t *table = ht_thread_local_table(request->threads[i].descriptor, &count);
        uintptr_t start = number <= count ? table[2 * number] : 0;
        module.base = start - HT_GRAPH_THREAD_LOCAL;
        if (start && start % 2 == 0)
            ht_each_word(start, start + size, hold_global);
    }
}

const uintptr_t *ht_thread_local_table(uintptr_t descriptor, size_t *count) {
    const uintptr_t *block = (const uintptr_t *)descriptor;
    const uintptr_t *table =
        ht_can_read(descriptor, HT_OLD_DESCRIPTOR_BYTES + HT_DESCRIPTOR_TAIL_BYTES) && ht_is_thread_descriptor(block)
            ? ht_tls_table(block)
            : NULL;
    bool is_whole = table && ht_can_read((uintptr_t)(table - 2), WORD) && table[-2] < UINT16_MAX &&
                    ht_can_read((uintptr_t)table, (table[-2] + 1) * 2 * WORD);
    *count = is_whole ? table[-2] : 0;
    return table;
}

static void hold_globals_of(const struct ht_walk_request *request, const struct ht_object *object) {
    ht_scratch_release(module.variables);
    module = (struct module){*object, round_of(object), ht_is_libc(object->map)};
    for (const ElfW(Phdr) *segment = object->segments; segment < object->segments + object->segment_count; segment++) {
        module.base = object->map->l_addr;
        uintptr_t start = module.base + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            ht_each_word(start, start + segment->p_memsz, hold_global);
        else if (segment->p_type == PT_TLS)
            hold_thread_locals(request, segment->p_memsz);
    }
}

void ht_hold_globals(const struct ht_walk_request *request) {
    for (enum round round = PROGRAM; round < NEVER; round++) {
        struct ht_object object;
        ht_each_link (map)
            if (ht_object_describe(map, &object) && round_of(&object) == round)
                hold_globals_of(request, &object);
        ht_native_follow();
    }
}
