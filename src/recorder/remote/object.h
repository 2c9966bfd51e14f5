// The ELF objects that another process's loader has mapped. Their files may be gone or out of reach, so none is opened.
// Every byte that is read may be garbage.
#pragma once

#include <elf.h>

#include "base/vector.h"
#include "recorder/remote/memory.h"

enum { HT_MOST_SEGMENTS = 64 };

// Reads the headers of the file whose start is mapped at `address`. Returns false if they make no sense.
bool ht_loaded_headers(int memory, uintptr_t address, Elf64_Ehdr *header, Elf64_Phdr segments[HT_MOST_SEGMENTS]);

// Whether the object at `base` starts as the file does, where its build id is.
bool ht_loaded_is_file(int memory, uintptr_t base, int fd);

struct ht_address_range {
    uintptr_t start, end;
};

typedef HT_VECTOR(struct ht_address_range) ht_address_ranges;

static inline bool ht_range_holds(struct ht_address_range range, uintptr_t address) {
    return address - range.start < range.end - range.start;
}

// A zeroed one has no symbols and no code.
struct ht_loaded_object {
    int memory;
    uintptr_t base;
    uintptr_t symbols, hashes;
    struct ht_address_range names, relocations[2];
    struct ht_address_range code;  // Empty if the headers are not at `base`.
    struct ht_address_range spare; // The rest of the code's last page, which is executable and which nothing uses.
};

// `dynamic` is the address of its dynamic section, or 0 to go by its headers.
struct ht_loaded_object ht_loaded_object_at(int memory, uintptr_t base, uintptr_t dynamic);

// Where a function or a variable that it exports lies. Starts at 0 if there is none.
struct ht_address_range ht_loaded_symbol(const struct ht_loaded_object *object, const char *name);

// Appends the start of each function that the object has chosen for this processor, as glibc does for memcpy.
void ht_loaded_chosen_functions(const struct ht_loaded_object *object, ht_address_ranges *functions);
