// The functions in a file's .symtab and .dynsym, by address. A zeroed table is empty.
#pragma once

#include "base/bytes.h"
#include "symbols/code_ranges.h"
#include "symbols/elf_file.h"

struct ht_symbol_table {
    ht_code_ranges functions;
    ht_buffer names;
};

// The table does not refer to the file afterwards.
void ht_symbol_table_init(struct ht_symbol_table *table, const struct ht_elf_file *file);

// A table of the file's variables instead. A thread-local one is at its offset plus HT_THREAD_LOCAL_ADDRESS.
#define HT_THREAD_LOCAL_ADDRESS ((uint64_t)1 << 48)
void ht_symbol_table_init_variables(struct ht_symbol_table *table, const struct ht_elf_file *file);
void ht_symbol_table_deinit(struct ht_symbol_table *table);

size_t ht_symbol_table_bytes(const struct ht_symbol_table *table);

// The symbol that covers `address`, as the linker spells it, or NULL. Of aliases, the one a programmer would write.
const char *ht_symbol_table_find(const struct ht_symbol_table *table, uint64_t address);
