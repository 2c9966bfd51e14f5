// Looks into CPython's objects without making one or running Python code. In the agent, the caller holds the GIL. Every
// function takes NULL for an object, and results are borrowed.
#pragma once

#include "stack/python_layout.h"

// PyDict_Next.
typedef int ht_python_dict_next(const void *dict, ptrdiff_t *position, const void **key, const void **value);

bool ht_python_has_flag(const struct ht_python_layout *layout, const void *object, uint64_t flag);
bool ht_python_is_a(const struct ht_python_layout *layout, const void *object, const char *type_name);

enum ht_python_match { HT_MATCH_ENDING, HT_MATCH_WHOLE };

bool ht_python_matches(const struct ht_python_layout *layout, const void *string, enum ht_python_match match,
                       const char *sought);

// A dict's value for a string, and an instance's own attribute; or NULL. Both search from the start.
const void *ht_python_item(const struct ht_python_layout *layout, ht_python_dict_next *next, const void *dict,
                           const char *name);
const void *ht_python_attribute(const struct ht_python_layout *layout, ht_python_dict_next *next, const void *object,
                                const char *name);

#define HT_PYTHON_MAIN_THREAD "MainThread"

// Before 3.14 the name of a threading.Thread never reaches the system, and from then on only 15 bytes of it do.
// If `frame` runs threading.Thread.start or ._bootstrap, copies that thread's name and returns its length; otherwise
// returns 0. The caller is the thread that runs `frame`.
size_t ht_python_thread_name(const struct ht_python_layout *layout, ht_python_dict_next *dict_next, const void *frame,
                             char *name, size_t capacity);
