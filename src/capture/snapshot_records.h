// The records of who holds the memory. A snapshot is a tree of holders, each with its types and allocating stacks.
// They have names of variables, attributes and types, and nothing of the program's data.
#pragma once

#include "base/compiler.h"

// The values of both enums are stored in captures, which may have later ones too.
enum ht_snapshot_reason { HT_SNAPSHOT_HEIGHT, HT_SNAPSHOT_END, HT_SNAPSHOT_ASKED };

enum ht_holder_kind {
    HT_HOLDER_SMALL, // All the holders at the top that were too small to keep.
    HT_HOLDER_MODULE,
    HT_HOLDER_THREAD,
    HT_HOLDER_INTERPRETER,
    HT_HOLDER_NATIVE_GLOBAL, // `file` is the executable or library.
    HT_HOLDER_NATIVE_STACK,
    HT_HOLDER_NATIVE_CODE, // Only a count of references tells of it.
    HT_HOLDER_LOCAL,
    HT_HOLDER_ATTRIBUTE,
    HT_HOLDER_ITEM,
    HT_HOLDER_KEY,
    HT_HOLDER_CLOSURE,
    HT_HOLDER_DEFAULT,
    HT_HOLDER_CACHE,
    HT_HOLDER_THREAD_LOCAL,
    HT_HOLDER_CONTEXT_VARIABLE,
    HT_HOLDER_WITHIN, // Objects of `type` that the parent reaches by references without a name.
    HT_HOLDER_SHARED, // What its sharers hold together.
    HT_HOLDER_GARBAGE,
    HT_HOLDER_CYCLE, // The part of the garbage that is in cycles, or between them.
    HT_HOLDER_LOST,
    HT_HOLDER_KIND_COUNT
};

struct ht_snapshot {
    uint32_t image;
    uint32_t reason; // enum ht_snapshot_reason
    int64_t time_ns, pause_ns;
    int64_t bytes, count; // The sums of its holders.
    int64_t unseen_bytes;
    uint32_t has_python;
    uint32_t knows_blocks; // Every native block was known, and so the lost ones are.
};

enum { HT_MOST_SHARERS = 4 };

// What is shared with the items of a variable of this name is kept and shown, however small. The pytest plugin puts a
// test's leaked objects there, to learn who else holds them.
#define HT_MARKED_NAME "_heaptide_marked"

// One step of a path, which stands for all like references: those of `CACHE[*].items` from every value of CACHE.
// Invariant: without those references, the bytes of the holder and of all under it would be freed.
struct ht_holder {
    uint32_t snapshot;
    uint32_t parent; // Less than this holder's id, or 0 at the top.
    uint32_t kind;   // enum ht_holder_kind
    uint32_t name, function, file, line;
    uint32_t type;                     // String: of the first object that the step led to.
    uint32_t repeats;                  // It also stands for objects of that type further down, as in a list or a tree.
    uint32_t sharers[HT_MOST_SHARERS]; // Earlier holders, the most telling first.
    uint32_t has_more_sharers;
    int64_t bytes, count; // Its own, without those of the holders under it.
};

// The largest types among a holder's own objects.
struct ht_holder_type {
    uint32_t snapshot;
    uint32_t holder;             // 0 for the whole snapshot.
    uint32_t name, dtype, shape; // Strings. A native block may have no name.
    int64_t bytes, count;
};

// How much of a holder's own memory one stack allocated. Samples are already weighted.
struct ht_holder_stack {
    uint32_t holder, node;
    int64_t bytes;
};
