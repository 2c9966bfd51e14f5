// Turns addresses in ELF files into functions, files and lines. One thread at a time may use a symbolizer.
#pragma once

#include "symbols/debug_info.h"

struct ht_symbolizer;
struct ht_module;

struct ht_symbolizer *ht_symbolizer_create(void);
void ht_symbolizer_destroy(struct ht_symbolizer *symbolizer);

// Modules that are added later have their paths under this root, which stays the caller's. See regular_file.h.
void ht_symbolizer_use_root(struct ht_symbolizer *symbolizer, int root);

// Takes over `fd`, a file that no path may lead to any more. It serves the module that has its build id.
void ht_symbolizer_offer(struct ht_symbolizer *symbolizer, int fd);

// Unless it is called, frames of the C library and of CPython get only names. They are in every stack, reports hide
// most of them, and reading their DWARF would cost each run 60 ms apiece.
void ht_symbolizer_want_runtime_lines(struct ht_symbolizer *symbolizer);

// Takes over `fd`, which is the file that was at `path` when the module was first seen, or -1. `build_id` is in
// hexadecimal, and may be empty. A file with another build id is not used, though a debug file with the right one is.
// Never NULL. Reads nothing until the first lookup.
struct ht_module *ht_symbolizer_add(struct ht_symbolizer *symbolizer, int fd, const char *path, const char *build_id);

// Replaces `locations` with the function at `address` and then those inlined into it, outermost first; with none if
// the address has no name. `address` is as in the file's symbol table. The texts last until the next lookup.
void ht_symbolizer_look_up(struct ht_symbolizer *symbolizer, struct ht_module *module, uint64_t address,
                           ht_locations *locations);
