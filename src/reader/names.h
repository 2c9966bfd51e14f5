// What libheaptide.so asks of libheaptide-reader.so: the names at an address in a module.
#pragma once

#include "base/compiler.h"

enum { HT_NAMES_MOST = 64, HT_NAMES_TEXT_BYTES = 32 << 10 };

struct ht_names {
    size_t count;
    struct {
        const char *function, *file; // In `text`.
        uint32_t line;
    } places[HT_NAMES_MOST]; // Innermost first: the calls that were inlined, and then the function itself.
    char text[HT_NAMES_TEXT_BYTES];
};

// Any thread.
HT_EXPORT void heaptide_reader_names(const char *path, const char *build_id, uint64_t address, struct ht_names *names);
