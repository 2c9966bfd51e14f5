#include "symbols/symbol_table.h"

#include <limits.h>

// A range's value is twice the offset of its name, plus this flag.
enum { IS_LOCAL = 1 };

// Returns how many bytes it has added. libelf would keep a second copy of them.
static size_t read_names(ht_buffer *names, const struct ht_elf_file *file, size_t section) {
    GElf_Shdr header;
    if (!gelf_getshdr(elf_getscn(file->elf, section), &header) || header.sh_size > (uint64_t)file->status.st_size)
        return 0;
    ht_vector_reserve(names, names->count + header.sh_size + 1);
    ssize_t length = pread(file->fd, names->items + names->count, header.sh_size, (off_t)header.sh_offset);
    size_t added = length == (ssize_t)header.sh_size ? header.sh_size : 0;
    names->count += added;
    ht_vector_push(names, 0);
    return added;
}

static void add_symbols(struct ht_symbol_table *table, const struct ht_elf_file *file, const struct ht_section *section,
                        int wanted_type) {
    Elf_Data *symbols = elf_getdata(section->handle, NULL);
    if (!symbols)
        return;
    size_t first_name = table->names.count, name_bytes = read_names(&table->names, file, section->header.sh_link);
    ht_vector_reserve(&table->functions, table->functions.count + symbols->d_size / sizeof(GElf_Sym));
    GElf_Sym symbol;
    for (int i = 0; i < INT_MAX && gelf_getsym(symbols, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        if (type == STT_TLS && wanted_type == STT_OBJECT) {
            type = STT_OBJECT;
            symbol.st_value += HT_THREAD_LOCAL_ADDRESS;
        }
        if ((type != wanted_type && type != STT_NOTYPE) || symbol.st_shndx == SHN_UNDEF ||
            symbol.st_name >= name_bytes || !table->names.items[first_name + symbol.st_name])
            continue;
        uint64_t flag = GELF_ST_BIND(symbol.st_info) == STB_LOCAL ? IS_LOCAL : 0;
        ht_code_ranges_add(&table->functions, symbol.st_value, symbol.st_value + symbol.st_size,
                           2 * (first_name + symbol.st_name) + flag);
    }
}

static void add_first_section(struct ht_symbol_table *table, const struct ht_elf_file *file, GElf_Word type,
                              int wanted_type) {
    for (struct ht_section section = {0}; ht_elf_file_next_section(file, &section);) {
        if (section.header.sh_type == type) {
            add_symbols(table, file, &section, wanted_type);
            return;
        }
    }
}

static void read_table(struct ht_symbol_table *table, const struct ht_elf_file *file, int wanted_type) {
    *table = (struct ht_symbol_table){0};
    add_first_section(table, file, SHT_DYNSYM, wanted_type);
    add_first_section(table, file, SHT_SYMTAB, wanted_type);
    ht_code_ranges_sort(&table->functions);
    if (file->elf && !ht_elf_file_is_unchanged(file))
        ht_symbol_table_deinit(table);
}

void ht_symbol_table_init(struct ht_symbol_table *table, const struct ht_elf_file *file) {
    read_table(table, file, STT_FUNC);
}

void ht_symbol_table_init_variables(struct ht_symbol_table *table, const struct ht_elf_file *file) {
    read_table(table, file, STT_OBJECT);
}

void ht_symbol_table_deinit(struct ht_symbol_table *table) {
    ht_vector_free(&table->functions);
    ht_vector_free(&table->names);
}

size_t ht_symbol_table_bytes(const struct ht_symbol_table *table) {
    return table->functions.capacity * sizeof(struct ht_code_range) + table->names.capacity;
}

static const char *name_of(const struct ht_symbol_table *table, const struct ht_code_range *symbol) {
    return (const char *)table->names.items + symbol->value / 2;
}

// Lower is better: strdup before __strdup, and fopen before fopen64.
static uint64_t obscurity(const struct ht_symbol_table *table, const struct ht_code_range *symbol) {
    const char *name = name_of(table, symbol);
    return (symbol->value & IS_LOCAL) << 63 | strspn(name, "_") << 32 | strcspn(name, "@");
}

const char *ht_symbol_table_find(const struct ht_symbol_table *table, uint64_t address) {
    const struct ht_code_range *best = ht_code_ranges_find(&table->functions, address);
    if (!best)
        return NULL;
    for (const struct ht_code_range *alias = best; alias > table->functions.items && alias[-1].low == best->low;) {
        alias--;
        if (alias->high > address && obscurity(table, alias) < obscurity(table, best))
            best = alias;
    }
    return name_of(table, best);
}
