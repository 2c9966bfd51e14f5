// Files, lines and inlined calls from one module's DWARF. It holds no descriptor.
#pragma once

#include "base/bytes.h"
#include "symbols/elf_file.h"

struct ht_location {
    const char *function; // Demangled, without parameters or suffixes such as ".cold". Empty if unknown.
    const char *file;     // Absolute where the debug information allows. Empty if unknown.
    uint32_t line;
};

typedef HT_VECTOR(struct ht_location) ht_locations;

struct ht_debug_info;

// Closes `file`. Returns NULL if it has no DWARF that can be read.
struct ht_debug_info *ht_debug_info_create(struct ht_elf_file *file);
void ht_debug_info_destroy(struct ht_debug_info *info);

// The size of the sections held. The indexes that lookups build come to less.
size_t ht_debug_info_bytes(const struct ht_debug_info *info);

// Adds to `locations`, outermost first. Their functions are left unset, since `names` moves as it grows: it gets
// the name for each, with a zero after it.
void ht_debug_info_look_up(struct ht_debug_info *info, uint64_t address, ht_locations *locations, ht_buffer *names);
