// Reads from a loaded object's file what the loader does not map: its sections and its full symbol table. It reads
// through a small buffer, so the program's resident memory does not grow with the file.
#pragma once

#include "agent/loader/loader.h"

struct ht_object_file {
    const struct ht_object *object;
    long fd;
    ElfW(Ehdr) header;
    struct ht_file_buffers *buffers;
};

// Returns false, leaving nothing to close, if the file cannot be read or is no longer the one that was loaded.
bool ht_object_file_open(struct ht_object_file *file, const struct ht_object *object);
void ht_object_file_close(struct ht_object_file *file);

// Where a section is in memory. Returns false if the object has none of that name.
bool ht_object_file_section(const struct ht_object_file *file, const char *name, uintptr_t *start, uintptr_t *end);

// The index of the first of `texts` to be found in a section, or `count`.
size_t ht_object_file_search(const struct ht_object_file *file, const char *section, const char *const *texts,
                             size_t count);

// Long names are cut.
typedef void ht_function_visitor(void *context, const char *name, uintptr_t address);

// Visits the functions of the symbol table whose addresses may be in `slots`.
void ht_object_file_each_function_in(const struct ht_object_file *file, const uintptr_t *slots, size_t slot_count,
                                     ht_function_visitor *visit, void *context);

// Visits the functions of the symbol table whose names may start with `prefix`.
void ht_object_file_each_function_named(const struct ht_object_file *file, const char *prefix,
                                        ht_function_visitor *visit, void *context);
