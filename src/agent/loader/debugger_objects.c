#include "agent/loader/debugger_objects.h"

#include <string.h>

#include "agent/core/probe.h"

// Both structs are laid out as GDB's manual says.
struct code_entry {
    const struct code_entry *next, *previous;
    struct ht_debugger_object object;
};

struct descriptor {
    uint32_t version, action;
    const struct code_entry *relevant, *first;
};

enum { MOST_ENTRIES_TRIED = 128, MOST_SEARCHES = 4, MOST_SEARCHED_BYTES = 4 << 20 };

// Written under the lock.
static struct compiler {
    uintptr_t start; // Of the library.
    const struct descriptor *descriptor;
    unsigned searches;
} compilers[8];
static size_t compiler_count;

// NULL unless that much of the object can be read there.
static const void *part_of(struct ht_probe *probe, struct ht_debugger_object object, uint64_t offset, uint64_t size) {
    bool is_within = object.bytes && offset <= object.size && size <= object.size - offset;
    return is_within && ht_probe_reads(probe, object.bytes + offset, size) ? object.bytes + offset : NULL;
}

struct sections {
    const ElfW(Shdr) *all;
    size_t count;
};

static struct sections sections_of(struct ht_probe *probe, struct ht_debugger_object object) {
    const ElfW(Ehdr) *header = part_of(probe, object, 0, sizeof *header);
    if (!header || (uintptr_t)header % sizeof(uintptr_t) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return (struct sections){0};
    const ElfW(Shdr) *all = part_of(probe, object, header->e_shoff, header->e_shnum * sizeof *all);
    return (struct sections){all, all ? header->e_shnum : 0};
}

// The compiler has given each section the address at which it was loaded. Returns 0 if none has the code.
static size_t section_at(struct sections sections, uintptr_t address) {
    for (size_t i = 1; i < sections.count; i++)
        if (sections.all[i].sh_flags & SHF_EXECINSTR && address - sections.all[i].sh_addr < sections.all[i].sh_size)
            return i;
    return 0;
}

// Another thread may be freeing objects other than the one that is running, so the kernel does the reading.
static bool copy(void *out, const void *address, size_t size) {
    return address && ht_copy_safely(out, (uintptr_t)address, size) == size;
}

static bool has_code_at(const uint8_t *object, uintptr_t address) {
    ElfW(Ehdr) header;
    ElfW(Shdr) some[8];
    if (!copy(&header, object, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    // The first of each batch stands in the place of the null section, and so is read twice.
    for (size_t first = 0; first + 1 < header.e_shnum; first += HT_COUNT(some) - 1) {
        size_t count = ht_min(header.e_shnum - first, HT_COUNT(some));
        if (!copy(some, (const void *)((uintptr_t)object + header.e_shoff + first * sizeof *some),
                  count * sizeof *some))
            return false;
        if (section_at((struct sections){some, count}, address))
            return true;
    }
    return false;
}

static struct ht_debugger_object object_in(const struct descriptor *descriptor, uintptr_t address) {
    struct descriptor list;
    if (ht_load(ht_is_sandboxed) || !copy(&list, descriptor, sizeof list))
        return (struct ht_debugger_object){0};
    struct code_entry entry = {.next = list.first};
    for (unsigned tried = 0; tried < MOST_ENTRIES_TRIED && copy(&entry, entry.next, sizeof entry); tried++)
        if (has_code_at(entry.object.bytes, address))
            return entry.object;
    return (struct ht_debugger_object){0};
}

// llvmlite does not export the descriptor, so it is sought among the library's initialized variables.
__attribute__((no_sanitize("address", "thread"))) static const struct descriptor *
find_descriptor(const struct ht_object *library, uintptr_t address) {
    for (const ElfW(Phdr) *segment = library->segments; segment < library->segments + library->segment_count;
         segment++) {
        uintptr_t start = library->map->l_addr + segment->p_vaddr, end = start + segment->p_filesz;
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        // Constants with relocations come first, and are most of the segment.
        const ElfW(Phdr) *constants = ht_object_segment(library, PT_GNU_RELRO);
        start = ht_max(start, constants ? library->map->l_addr + constants->p_vaddr + constants->p_memsz : 0);
        end = ht_min(end, start + MOST_SEARCHED_BYTES);
        struct ht_probe probe = {0};
        for (uintptr_t at = ht_round_up(start, sizeof at); at + sizeof(struct descriptor) <= end; at += sizeof at) {
            const struct descriptor *found = (const struct descriptor *)at;
            if (!found || !ht_probe_reads(&probe, found, sizeof *found))
                break;
            if (found->version == 1 && found->action <= 2 && found->first && object_in(found, address).bytes)
                return found;
        }
    }
    return NULL;
}

struct ht_debugger_object ht_debugger_object_of(const struct ht_object *library, uintptr_t address) {
    struct compiler *compiler = compilers;
    while (compiler < compilers + HT_COUNT(compilers) && compiler->start != library->start)
        compiler++;
    if (compiler == compilers + HT_COUNT(compilers)) {
        compiler = &compilers[compiler_count++ % HT_COUNT(compilers)];
        ht_store(compiler->descriptor, NULL);
        compiler->start = library->start;
        compiler->searches = 0;
    }
    if (!compiler->descriptor && compiler->searches < MOST_SEARCHES) {
        compiler->searches++;
        ht_store(compiler->descriptor, find_descriptor(library, address));
    }
    return object_in(compiler->descriptor, address);
}

static struct ht_debugger_object object_at(uintptr_t address) {
    struct ht_debugger_object object = {0};
    for (size_t i = 0; i < HT_COUNT(compilers) && !object.bytes; i++)
        object = object_in(ht_load(compilers[i].descriptor), address);
    return object;
}

const char *ht_debugger_object_symbol(struct ht_debugger_object object, uintptr_t address, size_t *length) {
    object = object.bytes ? object : object_at(address);
    struct ht_probe probe = {0};
    struct sections sections = sections_of(&probe, object);
    size_t code = section_at(sections, address);
    for (const ElfW(Shdr) *table = sections.all; code && table < sections.all + sections.count; table++) {
        if (table->sh_type != SHT_SYMTAB || table->sh_link >= sections.count)
            continue;
        const ElfW(Shdr) *strings = &sections.all[table->sh_link];
        const ElfW(Sym) *symbols = part_of(&probe, object, table->sh_offset, table->sh_size);
        const char *names = part_of(&probe, object, strings->sh_offset, strings->sh_size);
        for (size_t i = 0; symbols && names && i < table->sh_size / sizeof *symbols; i++) {
            const ElfW(Sym) *symbol = &symbols[i];
            if (symbol->st_shndx == code && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
                address - sections.all[code].sh_addr - symbol->st_value < symbol->st_size &&
                symbol->st_name < strings->sh_size) {
                *length = strnlen(names + symbol->st_name, strings->sh_size - symbol->st_name);
                return names + symbol->st_name;
            }
        }
    }
    return NULL;
}
