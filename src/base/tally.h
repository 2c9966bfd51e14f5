// What is counted, in the words that the agent, the capture and the reports all use.
#pragma once

#include "base/compiler.h"

// A sample stands for a fractional number of blocks, so blocks are counted in 1024ths at every level.
#define HT_ONE_BLOCK 1024

// Memory is `bytes` in `blocks`, and time is `ns` in `samples`. Code that serves both says `value` and `count`.
struct ht_tally {
    union {
        int64_t bytes, ns, value;
    };
    union {
        int64_t blocks, samples, count; // In units of HT_ONE_BLOCK.
    };
};

// The values of these three enums are stored in captures.
enum ht_level { HT_LEVEL_SAMPLE = 1, HT_LEVEL_EXACT = 2, HT_LEVEL_COUNT = 3 };

enum ht_allocator {
    HT_ALLOCATOR_MALLOC,
    HT_ALLOCATOR_MAPPING,
    HT_ALLOCATOR_PYTHON_RAW,
    HT_ALLOCATOR_PYTHON_MEM,
    HT_ALLOCATOR_PYTHON_OBJECT,
    HT_ALLOCATOR_CUSTOM,   // Blocks that the program reports itself, within memory that is counted too.
    HT_ALLOCATOR_BUILT_IN, // Blocks that an adapter counts.
    HT_ALLOCATOR_COUNT
};

enum ht_frame_kind {
    HT_FRAME_MARKER, // A remark of ours in a stack, such as [truncated].
    HT_FRAME_PYTHON,
    HT_FRAME_NATIVE,
    HT_FRAME_KIND_COUNT
};

// Markers that end a stack of time.
#define HT_COLLECTOR_MARKER "[garbage collection]"
#define HT_GIL_MARKER "[waiting for the GIL]"
#define HT_AWAIT_MARKER "[suspended task]"

// Markers between a submitter's stack and that of the work.
#define HT_JOB_MARKER "[in a worker]"
#define HT_GREENLET_MARKER "[in a greenlet]"

// The words that stand in captures for code that was generated at run time.
#define HT_GENERATED_MODULE "[generated code]" // The module of such a frame, if it has a name.
#define HT_UNKNOWN_CODE "[unknown code]"       // The marker for one that has none.
#define HT_PYTHON_JIT "[Python's JIT]"         // The marker under a Python frame whose line the JIT has not kept.

// At the count level, two kinds of row without a stack make the sum of all rows exact. One has the blocks that were not
// sampled. The other has each sample's true size minus its weight, and so is negative.
enum { HT_SIZE_CLASS_CORRECTION = 254, HT_SIZE_CLASS_UNSAMPLED = 255 };

// The bins of a histogram of sizes. A block goes in that of the least power of two that holds it.
enum { HT_SIZE_POWERS = 48 };

HT_INLINE unsigned ht_size_power(size_t size) {
    return ht_min(63U - (unsigned)__builtin_clzll(2 * size - 1 + 2 * (size_t)!size), HT_SIZE_POWERS - 1U);
}

// Sums of numbers that came from outside wrap instead of overflowing, which would be undefined.
HT_INLINE int64_t ht_plus(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

HT_INLINE int64_t ht_minus(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

// Takes as much as is there, and returns that. Nothing is taken if either is negative.
HT_INLINE int64_t ht_take_up_to(int64_t *from, int64_t wanted) {
    int64_t taken = ht_max(ht_min(*from, wanted), 0);
    *from -= taken;
    return taken;
}

HT_INLINE struct ht_tally ht_tally_plus(struct ht_tally a, struct ht_tally b) {
    return (struct ht_tally){ht_plus(a.value, b.value), ht_plus(a.count, b.count)};
}

HT_INLINE struct ht_tally ht_tally_minus(struct ht_tally a, struct ht_tally b) {
    return (struct ht_tally){ht_minus(a.value, b.value), ht_minus(a.count, b.count)};
}

HT_INLINE bool ht_tally_is_zero(struct ht_tally tally) {
    return !tally.value && !tally.count;
}

HT_INLINE bool ht_tally_equals(struct ht_tally a, struct ht_tally b) {
    return a.value == b.value && a.count == b.count;
}
