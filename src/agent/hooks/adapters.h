// Adapters count the blocks of allocators that are built into a program or a library, or that it calls by their own
// names. In code that may be running they rewrite only pointers, which is atomic. They stay once they are installed.
// Callers are guarded.
#pragma once

#include "agent/count/blocks.h"
#include "agent/count/pools.h"

// What a function does, and which arguments say so. The kinds that free come first, since they must be hooked first.
enum ht_call {
    HT_CALL_FREE,              // (block, ...)
    HT_CALL_FREE_SECOND,       // (any, block, ...)
    HT_CALL_RESIZE,            // (block, size, ...)
    HT_CALL_RESIZE_ARRAY,      // (block, count, size, ...)
    HT_CALL_RESIZE_IN_PLACE,   // (block, size, ...), which returns the size that the block then has.
    HT_CALL_RESIZE_SECOND,     // (any, block, old size, size)
    HT_CALL_ALLOCATE,          // (size, ...)
    HT_CALL_ALLOCATE_SECOND,   // (any, size, ...)
    HT_CALL_ALLOCATE_ARRAY,    // (count, size, ...)
    HT_CALL_ALLOCATE_WORDS,    // (size in words)
    HT_CALL_ALLOCATE_IN_PLACE, // (place for the block, any, size), which returns 0 for success.
    // A method of an object that begins with pointers to the functions of the three hooks before it. An object that was
    // made before the adapter came has the originals, and gets the hooks at its next call.
    HT_CALL_ON_EARLIER_OBJECT,
    HT_CALL_COUNT
};

// What every hook knows of its allocator.
struct ht_hooked_allocator {
    struct ht_pool *pool;
    enum ht_allocator kind;
};

// Takes `count` hooks in a row, and returns the number of the first; or returns false. Needs ht_agent.adapters_lock.
bool ht_call_hooks_take(struct ht_hooked_allocator allocator, size_t count, size_t *first);
void ht_call_hooks_forget(const struct ht_pool *pool);

// Returns the function to call in place of `original`, which has at most five arguments, all integers or pointers.
uintptr_t ht_call_hook_set(size_t number, enum ht_call call, uintptr_t original);

// A hook makes its call outside the gate, since the call may throw. These functions go around it.

// Notes the size of a request, and returns whether its block must be given to ht_adapter_record.
bool ht_adapter_wants(size_t size);
void ht_adapter_record(struct ht_hooked_allocator allocator, void *block, size_t size, const void *hook_frame);

// Follows ht_resizing_begin and the call. A NULL block is a failure, unless the size is 0.
void ht_adapter_end_resizing(struct ht_hooked_allocator allocator, struct ht_resizing *resizing, void *block,
                             size_t size, const void *hook_frame);

// Each adapter does nothing for an object that lacks its allocator, and needs ht_agent.adapters_lock.
void ht_adapt_arrow(const struct ht_object *object);
void ht_adapt_slots(const struct ht_object *object);
void ht_adapt_exports(const struct ht_object *object);      // No other thread may be loading a library.
void ht_adapt_direct_calls(const struct ht_object *object); // None of the object's code may have run.

// The object's pool, named `allocator`, and also by its file if `is_generic`. NULL if there are too many.
struct ht_pool *ht_pool_of(const struct ht_object *object, const char *allocator, bool is_generic);

// Looks for allocators in a library that has been relocated and has yet to run, or in all that are loaded. No other
// thread may be loading a library. `is_late`: they may be running, and may have mapped memory unseen.
void ht_pools_examine(const struct ht_object *object);
void ht_pools_examine_all(bool is_late);

void ht_pools_note_unloading(void);

// For a new anonymous mapping that was made from `caller`. Returns whether it is a pool's. `hook_frame` is NULL unless
// the thread is inside the gate.
bool ht_pools_take_mapping(uintptr_t caller, uintptr_t start, uintptr_t end, int flags, const void *hook_frame);
