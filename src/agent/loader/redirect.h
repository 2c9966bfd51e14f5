// Sends the calls of a library's function to one of ours, without exporting its name.
//
// Redirecting rewrites the bound calls, in every object's GOT, and the library's own symbol table, so that the
// loader binds all later ones to us too. So dlopen needs no hook, and finds libraries as it always did.
#pragma once

#include "agent/loader/loader.h"

struct ht_redirection {
    const char *name;
    void *hook;
    void **original_place; // May be NULL.

    const struct link_map *library; // Found the first time. NULL if nothing defines the name.
    void *original;
};

// Redirects the functions of `library`, or with NULL those of each name's first definer; or undoes that.
// No other thread may be loading a library meanwhile.
void ht_redirect(struct ht_redirection *list, size_t count, const struct link_map *library, bool on);

// Returns the address that a slot should hold in place of `address`, which it may return unchanged.
typedef uintptr_t ht_import_replacer(void *context, const char *name, uintptr_t address);

// Offers `replace` each slot of one object that is bound to a symbol of another. The loader must have relocated it.
void ht_redirect_imports(const struct ht_object *user, ht_import_replacer *replace, void *context);

// Changes the value of a library's symbol, which decides how the loader binds later users.
void ht_redirect_definition(const struct link_map *library, const char *name, uintptr_t from, uintptr_t to);

// Binds a library's calls of its own functions in `list` now, so that lazy binding does not later send them to hooks.
void ht_bind_own_calls(const struct ht_redirection *list, size_t count, const struct ht_object *library);

// Stores a word in an object's memory, with release order, even where that is read-only. Returns false if it cannot.
bool ht_overwrite(const struct ht_object *object, const void *word, uintptr_t value);
