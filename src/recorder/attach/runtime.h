// The parts of another process that attaching depends on: its loader, its C library, its malloc, and any agent.
#pragma once

#include "recorder/remote/object.h"

// An object that the process lacks is zeroed.
struct ht_runtime {
    struct ht_loaded_object loader, libc, agent;
    struct ht_loaded_object libpthread, libdl; // Parts of libc since glibc 2.34.
    struct ht_loaded_object allocator;         // A library that replaces malloc.
    struct ht_loaded_object python;            // The one with CPython's runtime.
    uintptr_t link_maps;                       // The first of the loader's list.
    struct ht_address_range vdso, loader_state;
    bool has_own_malloc; // The program itself defines it.
    uintptr_t stub_place;
};

// `auxv` is the text of /proc/PID/auxv. There is no loader unless it is glibc's, and no libc until that has loaded it.
struct ht_runtime ht_runtime_find(int memory, const uint64_t *auxv, size_t auxv_words);

// Whether any thread holds one of the loader's locks.
bool ht_runtime_is_loading(const struct ht_runtime *runtime);

// The N of the newest symbol version GLIBC_2.N that some bytes name, or 0.
unsigned ht_newest_glibc_named(const void *bytes, size_t length);

// ht_newest_glibc_named for the versions that the process's libc has.
unsigned ht_runtime_newest_glibc(const struct ht_runtime *runtime);
