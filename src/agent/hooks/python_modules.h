// Hooks the C methods through which Python's executors and greenlets hand work on, so that stacks can go on to where
// the work came from. Only pointers are rewritten, and they stay. The hooks run with the GIL.
#pragma once

#include "agent/core/fence.h"
#include "agent/loader/loader.h"
#include "stack/python_objects.h"

void ht_python_modules_adopt(const struct link_map *python);

// From under the loader's lock, for a library that has just been loaded.
void ht_python_modules_examine(const struct link_map *library);

// From inside the gate, before a thread is created.
void ht_python_modules_note_thread_start(void);

// The parts, in executors.c and greenlets.c. Each is given the dict of its C module, and fails if that is not as it
// expects, which it may become later.
bool ht_hook_queues(const struct ht_python_layout *layout, const void *module);
bool ht_hook_greenlets(const struct ht_python_layout *layout, const void *module);

// For a pool whose first job was submitted before the hooks were there. From inside the gate.
void ht_queues_note_unseen_job(void);

// A dict's value for a string, or NULL.
const void *ht_module_item(const struct ht_python_layout *layout, const void *dict, const char *name);

// CPython's METH_ flags, which say how a function is called.
enum {
    HT_METHOD_TAKES_TUPLE = 0x1,
    HT_METHOD_TAKES_KEYWORDS = 0x2,
    HT_METHOD_TAKES_ONE = 0x8,
    HT_METHOD_IS_FAST_CALL = 0x80,
    HT_METHOD_TAKES_CLASS = 0x200
};

// A method of a type that is written in C.
struct ht_method_hook {
    const char *name;
    int flags;
    void *hook;
    void **original;
};

// Hooks all the methods, or none if one is not as expected.
bool ht_hook_methods(const struct ht_python_layout *layout, const void *type, const struct ht_method_hook *hooks,
                     size_t count);

// Stores `hook` in a writable slot, once what that held is in `original`.
static inline void ht_hook_slot(void **slot, void *hook, void **original) {
    *original = *slot;
    ht_fence_before_hooking();
    ht_release(*slot, hook); // With Python's own load of the slot.
}

// Whether the file of the calling thread's innermost Python frame ends so.
bool ht_is_called_from(const struct ht_python_layout *layout, const char *file_ending);
