// Sends the calls of a library's function to one of ours, without exporting its name.
#pragma once

#include "agent/loader.h"

struct ht_redirection {
    const char *name;
    void *hook;
    void **original; // May be NULL.
};

// Covers the calls that are bound already, and those that the loader binds later. Names that `library` does not define
// are skipped.
void ht_redirect(const struct ht_object *library, const struct ht_redirection *redirections, size_t count);
