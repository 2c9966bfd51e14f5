#include "recorder/remote/object.h"

#include <string.h>

#include "arch/dynamic.h"
#include "arch/remote_call.h"

enum { MOST_DYNAMIC_ENTRIES = 1024, LONGEST_CHAIN = 4096, LONGEST_NAME = 64 };

// The symbol table may follow the notes closely, and the agent rewrites parts of that.
bool ht_loaded_is_file(int memory, uintptr_t base, int fd) {
    union {
        Elf64_Ehdr header;
        char bytes[HT_LEAST_PAGE_BYTES];
    } mapped, stored;
    if (!ht_remote_read(memory, base, &mapped, sizeof mapped) || pread(fd, &stored, sizeof stored, 0) != sizeof stored)
        return false;
    size_t length = sizeof stored.header;
    for (size_t i = 0; i < stored.header.e_phnum; i++) {
        Elf64_Phdr segment;
        uint64_t offset = stored.header.e_phoff + i * sizeof segment;
        if (offset > sizeof stored - sizeof segment)
            break;
        memcpy(&segment, stored.bytes + offset, sizeof segment);
        length = ht_max(length, offset + sizeof segment);
        if (segment.p_type == PT_NOTE && segment.p_offset + segment.p_filesz <= sizeof stored)
            length = ht_max(length, segment.p_offset + segment.p_filesz);
    }
    return memcmp(mapped.bytes, stored.bytes, length) == 0;
}

bool ht_loaded_headers(int memory, uintptr_t address, Elf64_Ehdr *header, Elf64_Phdr segments[HT_MOST_SEGMENTS]) {
    return ht_remote_read(memory, address, header, sizeof *header) && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_phnum <= HT_MOST_SEGMENTS &&
           ht_remote_read(memory, address + header->e_phoff, segments, header->e_phnum * sizeof *segments);
}

// Returns the address of the dynamic section, or 0.
static uintptr_t read_segments(struct ht_loaded_object *object) {
    Elf64_Ehdr header;
    Elf64_Phdr segments[HT_MOST_SEGMENTS];
    if (!ht_loaded_headers(object->memory, object->base, &header, segments) || header.e_type != ET_DYN)
        return 0;
    uintptr_t dynamic = 0;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        uintptr_t start = object->base + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_DYNAMIC)
            dynamic = start;
        if (segment->p_type == PT_LOAD && start < object->spare.end)
            object->spare = (struct ht_address_range){0};
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            object->code = (struct ht_address_range){object->code.start ? object->code.start : start, end};
            object->spare = (struct ht_address_range){end, ht_round_up(end, ht_page_size())};
        }
    }
    return dynamic;
}

struct ht_loaded_object ht_loaded_object_at(int memory, uintptr_t base, uintptr_t dynamic) {
    struct ht_loaded_object object = {memory, base};
    uintptr_t by_headers = read_segments(&object);
    uint64_t values[DT_JMPREL + 1] = {0}, hashes = 0;
    Elf64_Dyn entries[MOST_DYNAMIC_ENTRIES];
    ssize_t length = pread(memory, entries, sizeof entries, (off_t)(dynamic ? dynamic : by_headers));
    for (ssize_t i = 0; i < length / (ssize_t)sizeof *entries && entries[i].d_tag != DT_NULL; i++) {
        if ((uint64_t)entries[i].d_tag < HT_COUNT(values))
            values[entries[i].d_tag] = entries[i].d_un.d_val;
        else if (entries[i].d_tag == DT_GNU_HASH)
            hashes = entries[i].d_un.d_val;
    }
    uintptr_t shift = ht_dynamic_lacks_base(values[DT_SYMTAB], base) ? base : 0;
    object.symbols = values[DT_SYMTAB] + shift;
    object.hashes = hashes ? hashes + shift : 0;
    static const int tables[][2] = {{DT_STRTAB, DT_STRSZ}, {DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    struct ht_address_range *ranges[] = {&object.names, &object.relocations[0], &object.relocations[1]};
    for (size_t i = 0; i < HT_COUNT(tables); i++)
        *ranges[i] = (struct ht_address_range){values[tables[i][0]] + shift,
                                               values[tables[i][0]] + shift + values[tables[i][1]]};
    return object;
}

static bool read_symbol_named(const struct ht_loaded_object *object, uint32_t index, const char *name,
                              Elf64_Sym *symbol) {
    char found[LONGEST_NAME];
    size_t length = ht_min(strlen(name) + 1, sizeof found);
    return ht_remote_read(object->memory, object->symbols + index * sizeof *symbol, symbol, sizeof *symbol) &&
           symbol->st_shndx != SHN_UNDEF &&
           ht_remote_read(object->memory, object->names.start + symbol->st_name, found, length) &&
           memcmp(found, name, length) == 0;
}

struct ht_address_range ht_loaded_symbol(const struct ht_loaded_object *object, const char *name) {
    struct {
        uint32_t bucket_count, first_hashed, filter_words, filter_shift;
    } table;
    if (!object->hashes || !ht_remote_read(object->memory, object->hashes, &table, sizeof table) || !table.bucket_count)
        return (struct ht_address_range){0};
    uint32_t hash = 5381, first = 0, link = 0;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    uintptr_t buckets = object->hashes + sizeof table + table.filter_words * sizeof(uint64_t);
    uintptr_t links = buckets + ((uintptr_t)table.bucket_count - table.first_hashed) * sizeof link;
    ht_remote_read(object->memory, buckets + hash % table.bucket_count * sizeof first, &first, sizeof first);
    for (uint32_t index = first; first && index - first < LONGEST_CHAIN && !(link & 1); index++) {
        Elf64_Sym symbol;
        if (!ht_remote_read(object->memory, links + index * sizeof link, &link, sizeof link))
            break;
        if ((link | 1) == (hash | 1) && read_symbol_named(object, index, name, &symbol))
            return (struct ht_address_range){object->base + symbol.st_value,
                                             object->base + symbol.st_value + symbol.st_size};
    }
    return (struct ht_address_range){0};
}

void ht_loaded_chosen_functions(const struct ht_loaded_object *object, ht_address_ranges *functions) {
    for (size_t i = 0; i < HT_COUNT(object->relocations); i++) {
        struct ht_address_range table = object->relocations[i];
        size_t count = ht_min(table.end - table.start, HT_MIB) / sizeof(Elf64_Rela);
        ht_auto_free Elf64_Rela *relocations = ht_new(Elf64_Rela, count + 1);
        if (!ht_remote_read(object->memory, table.start, relocations, count * sizeof *relocations))
            continue;
        for (const Elf64_Rela *each = relocations; each < relocations + count; each++) {
            uintptr_t chosen;
            if (ELF64_R_TYPE(each->r_info) == HT_RELOCATION_INDIRECT &&
                ht_remote_read(object->memory, object->base + each->r_offset, &chosen, sizeof chosen))
                ht_vector_push(functions, (struct ht_address_range){chosen, chosen + 1});
        }
    }
}
