#include "agent/loader/symbols.h"

#include <string.h>

struct symbols {
    const ElfW(Sym) *all;
    const char *names;
    uint32_t count, imports_end;
};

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
    for (const ElfW(Sym) *symbol = symbols.all; symbol < symbols.all + symbols.count; symbol++)
        if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            visit(context, symbols.names + symbol->st_name, map->l_addr + symbol->st_value);
}
