#include "agent/loader/loader.h"

#include <string.h>
#include <sys/auxv.h>

#include "agent/core/system.h"
#include "arch/dynamic.h"

// The loader does not publish where a library's program headers are. They follow its ELF header, which is mapped at the
// library's base or, if that was linked for another address, somewhere below its symbols.
static const ElfW(Ehdr) *find_header(const struct link_map *map) {
    uintptr_t symbols = ht_dynamic_address(map, DT_SYMTAB) & -ht_page_size();
    if (map->l_addr && ht_is_readable(map->l_addr) && memcmp((const void *)map->l_addr, ELFMAG, SELFMAG) == 0)
        return (const ElfW(Ehdr) *)map->l_addr;
    for (uintptr_t page = symbols; page && ht_is_readable(page); page -= ht_page_size())
        if (memcmp((const void *)page, ELFMAG, SELFMAG) == 0)
            return (const ElfW(Ehdr) *)page;
    return NULL;
}

static bool find_segments(const struct link_map *map, struct ht_object *object) {
    if (map == _r_debug.r_map) {
        object->segments = (const ElfW(Phdr) *)getauxval(AT_PHDR);
        object->segment_count = getauxval(AT_PHNUM);
        return true;
    }
    const ElfW(Ehdr) *header = find_header(map);
    if (!header)
        return false;
    object->segments = (const ElfW(Phdr) *)((uintptr_t)header + header->e_phoff);
    object->segment_count = header->e_phnum;
    uintptr_t last = (uintptr_t)(object->segments + object->segment_count) - sizeof(uint64_t);
    return last - (uintptr_t)header < ht_page_size() ||
           (ht_is_readable((uintptr_t)object->segments) && ht_is_readable(last));
}

bool ht_object_describe(const struct link_map *map, struct ht_object *object) {
    *object = (struct ht_object){.map = map};
    if (!map || !find_segments(map, object))
        return false;
    uintptr_t start = UINTPTR_MAX, end = 0;
    for (size_t i = 0; i < object->segment_count; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        if (segment->p_type == PT_LOAD) {
            start = ht_min(start, map->l_addr + segment->p_vaddr);
            end = ht_max(end, map->l_addr + segment->p_vaddr + segment->p_memsz);
        }
    }
    const ElfW(Phdr) *dynamic = ht_object_segment(object, PT_DYNAMIC);
    if (!dynamic || map->l_addr + dynamic->p_vaddr != (uintptr_t)map->l_ld)
        return false;
    object->start = start;
    object->end = end;
    return true;
}

const ElfW(Phdr) *ht_object_segment(const struct ht_object *object, uint32_t type) {
    for (size_t i = 0; i < object->segment_count; i++)
        if (object->segments[i].p_type == type)
            return &object->segments[i];
    return NULL;
}

uintptr_t ht_dynamic_value(const struct link_map *map, int64_t tag) {
    for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

uintptr_t ht_dynamic_address(const struct link_map *map, int64_t tag) {
    uintptr_t value = ht_dynamic_value(map, tag);
    return value && ht_dynamic_lacks_base(value, map->l_addr) ? value + map->l_addr : value;
}

struct symbol_search {
    const ElfW(Sym) *symbols;
    const ElfW(Half) *versions;
    const char *names, *wanted;
    uintptr_t value;      // 0 for the default version, whatever its value.
    uint32_t old_version; // The index of a symbol that was passed over for not being the default.
};

static bool is_wanted(struct symbol_search *search, uint32_t index) {
    enum { HIDDEN_VERSION = 0x8000 };
    const ElfW(Sym) *symbol = &search->symbols[index];
    if (symbol->st_shndx == SHN_UNDEF || strcmp(search->names + symbol->st_name, search->wanted) != 0)
        return false;
    if (search->value)
        return symbol->st_value == search->value;
    if (search->versions && search->versions[index] & HIDDEN_VERSION) {
        search->old_version = index;
        return false;
    }
    return true;
}

static uint32_t search_gnu_table(const uint32_t *table, struct symbol_search *search) {
    uint32_t hash = 5381, bucket_count = table[0], first_hashed = table[1], filter_words = table[2];
    for (const char *letter = search->wanted; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    const uint32_t *buckets = table + 4 + filter_words * (sizeof(uintptr_t) / sizeof *table);
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t link = buckets[bucket_count + index - first_hashed];
        if ((link | 1) == (hash | 1) && is_wanted(search, index))
            return index;
        if (link & 1)
            break;
    }
    return 0;
}

static uint32_t search_sysv_table(const uint32_t *table, struct symbol_search *search) {
    uint32_t hash = 0, bucket_count = table[0];
    for (const char *letter = search->wanted; *letter; letter++) {
        hash = (hash << 4) + (uint8_t)*letter;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint32_t index = bucket_count ? table[2 + hash % bucket_count] : 0;
    while (index && !is_wanted(search, index))
        index = table[2 + bucket_count + index];
    return index;
}

const ElfW(Sym) *ht_symbol_valued(const struct link_map *map, const char *name, uintptr_t value) {
    struct symbol_search search = {.symbols = (const ElfW(Sym) *)ht_dynamic_address(map, DT_SYMTAB),
                                   .versions = (const ElfW(Half) *)ht_dynamic_address(map, DT_VERSYM),
                                   .names = (const char *)ht_dynamic_address(map, DT_STRTAB),
                                   .wanted = name,
                                   .value = value};
    if (!search.symbols || !search.names)
        return NULL;
    const uint32_t *table = (const uint32_t *)ht_dynamic_address(map, DT_GNU_HASH);
    uint32_t index = table ? search_gnu_table(table, &search) : 0;
    if (!table) {
        table = (const uint32_t *)ht_dynamic_address(map, DT_HASH);
        index = table ? search_sysv_table(table, &search) : 0;
    }
    // The loader binds to an old version too. glibc's debugging malloc has no default versions, so that nothing links
    // with it.
    index = index ? index : search.old_version;
    return index ? &search.symbols[index] : NULL;
}

bool ht_mentions(const struct link_map *map, const char *name) {
    const char *names = (const char *)ht_dynamic_address(map, DT_STRTAB);
    return names && memmem(names, ht_dynamic_value(map, DT_STRSZ), name, strlen(name) + 1);
}

void *ht_address_in(const struct link_map *map, const char *name) {
    const ElfW(Sym) *symbol = map ? ht_symbol_in(map, name) : NULL;
    if (!symbol)
        return NULL;
    uintptr_t address = map->l_addr + symbol->st_value;
    return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ((void *(*)(void))address)() : (void *)address;
}

const struct link_map *ht_definer_of(const struct link_map *first, const char *name) {
    while (first && !ht_symbol_in(first, name))
        first = first->l_next;
    return first;
}

#define ONLY_IN_LIBC "gnu_get_libc_version"

const struct link_map *ht_libc_from(const struct link_map *first) {
    return ht_definer_of(first, ONLY_IN_LIBC);
}

bool ht_is_libc(const struct link_map *map) {
    return ht_symbol_in(map, ONLY_IN_LIBC);
}

const struct link_map *ht_own_link(void) {
    ht_each_link (map)
        if (map->l_ld == _DYNAMIC)
            return map;
    return NULL;
}

const struct link_map *ht_other_agent(void) {
    static const struct link_map *other;
    static bool is_known;
    if (!ht_acquire(is_known)) { // With the release below: `other` is stored.
        const struct link_map *first = ht_definer_of(_r_debug.r_map, "heaptide_start");
        ht_store(other, first == ht_own_link() ? NULL : first);
        ht_release(is_known, true); // With the acquire above.
    }
    return ht_load(other);
}

struct symbols {
    const ElfW(Sym) *all;
    const char *names;
    uint32_t count, imports_end;
};

static uint32_t end_of_relocated_symbols(const struct link_map *map, int64_t table_tag, int64_t size_tag) {
    const ElfW(Rela) *table = (const ElfW(Rela) *)ht_dynamic_address(map, table_tag);
    uint32_t end = 0;
    for (size_t i = table ? ht_dynamic_value(map, size_tag) / sizeof *table : 0; i--;)
        end = ht_max(end, (uint32_t)ELF64_R_SYM(table[i].r_info) + 1);
    return end;
}

// Only the hash table says how many symbols there are. GNU's leaves out the imports, which come first.
static struct symbols symbols_of(const struct link_map *map) {
    struct symbols symbols = {(const ElfW(Sym) *)ht_dynamic_address(map, DT_SYMTAB),
                              (const char *)ht_dynamic_address(map, DT_STRTAB)};
    const uint32_t *gnu = (const uint32_t *)ht_dynamic_address(map, DT_GNU_HASH);
    const uint32_t *sysv = (const uint32_t *)ht_dynamic_address(map, DT_HASH);
    if (!symbols.all || !symbols.names)
        return symbols;
    if (!gnu) {
        symbols.count = symbols.imports_end = sysv ? sysv[1] : 0;
        return symbols;
    }
    uint32_t bucket_count = gnu[0], last = 0;
    const uint32_t *buckets = gnu + 4 + gnu[2] * (sizeof(uintptr_t) / sizeof *gnu);
    symbols.imports_end = gnu[1];
    for (uint32_t i = bucket_count; i-- && !last;) // Symbols are in the order of their buckets.
        last = buckets[i];
    while (last && !(buckets[bucket_count + last - symbols.imports_end] & 1))
        last++;
    if (!last) // Where nothing is exported, GNU ld does not say how much is imported.
        symbols.imports_end = ht_max(end_of_relocated_symbols(map, DT_JMPREL, DT_PLTRELSZ),
                                     end_of_relocated_symbols(map, DT_RELA, DT_RELASZ));
    symbols.count = last ? last + 1 : symbols.imports_end;
    return symbols;
}

bool ht_imports(const struct link_map *map, const char *name) {
    struct symbols symbols = symbols_of(map);
    for (uint32_t i = 1; i < symbols.imports_end; i++)
        if (symbols.all[i].st_shndx == SHN_UNDEF && strcmp(symbols.names + symbols.all[i].st_name, name) == 0)
            return true;
    return false;
}

void ht_each_exported_function(const struct link_map *map,
                               void visit(void *context, const char *name, uintptr_t address), void *context) {
    struct symbols symbols = symbols_of(map);
    for (const ElfW(Sym) *symbol = symbols.all; symbols.names && symbol < symbols.all + symbols.count; symbol++)
        if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            visit(context, symbols.names + symbol->st_name, map->l_addr + symbol->st_value);
}
