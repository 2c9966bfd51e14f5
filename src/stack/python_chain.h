// The chain of Python frames that the calling thread had when it was last read, to find what has changed since.
//
// Following the frames takes one load after another. Most of a stack is as it was, and that part is checked instead:
// its addresses are known, so the processor loads many frames at once.
#pragma once

#include "base/hash.h"
#include "stack/python_frames.h"

enum { HT_CHAIN_PLACE_BITS = 9 };

struct ht_python_link {
    const void *frame;
    uint64_t instruction;
    uint32_t call_count; // The frames up to this one that are not shims.
    bool is_shim;
};

struct ht_python_chain {
    struct ht_python_link *links;              // Root first, from 1. Link 0 is zeros.
    const void **fresh;                        // Innermost first.
    uint32_t count, capacity;                  // Of each array, without link 0.
    uint16_t places[1 << HT_CHAIN_PLACE_BITS]; // The link that a frame may have, by a hash of its address.
};

// The present stack is the first `kept` links, and then the frames of `fresh` in reverse.
struct ht_chain_change {
    size_t kept, fresh_count;
    bool is_truncated;
};

// From 3.11 a position is an address inside the code object, unless threads have copies of the code.
HT_INLINE bool ht_python_position_tells_code(const struct ht_python_layout *layout) {
    return layout->minor > 10 && !layout->frame_copy;
}

HT_INLINE uint64_t ht_python_instruction(const struct ht_python_layout *layout, const void *frame, bool with_code) {
    return with_code ? ht_python_key(frame, layout->frame_code, layout->frame_position)
                     : ht_python_field(uint64_t, frame, layout->frame_position);
}

HT_INLINE bool ht_python_is_shim(const struct ht_python_layout *layout, const void *frame) {
    return ht_python_field(uint8_t, frame, layout->frame_owner) >= HT_PYTHON_FIRST_SHIM_OWNER;
}

HT_INLINE uint16_t *ht_chain_place(struct ht_python_chain *chain, const void *frame) {
    return &chain->places[ht_hash_word((uintptr_t)frame) >> (64 - HT_CHAIN_PLACE_BITS)];
}

// Returns the innermost link up to `link` that has changed, or link 0. The frame of `link` is on the stack, and each
// other is read only once the one before has led to it.
HT_INLINE const struct ht_python_link *ht_chain_first_broken(const struct ht_python_layout *layout,
                                                             const struct ht_python_link *link, bool with_code) {
    const struct ht_python_layout offsets = {.frame_previous = layout->frame_previous,
                                             .frame_position = layout->frame_position,
                                             .frame_code = layout->frame_code};
#pragma GCC unroll 2
    for (const void *frame = link->frame; frame; link--) {
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): link 0 has no frame, and so ends the loop.
        const void *caller = link[-1].frame;
        uintptr_t mismatch = (uintptr_t)ht_python_pointer(frame, offsets.frame_previous) ^ (uintptr_t)caller;
        if (mismatch | (ht_python_instruction(&offsets, frame, with_code) ^ link->instruction))
            break;
        frame = caller;
    }
    return link;
}

// Compares the chain with the innermost `depth` calls from `top` outward. `with_code` is for ht_python_instruction.
HT_INLINE struct ht_chain_change ht_chain_compare(const struct ht_python_layout *layout, struct ht_python_chain *chain,
                                                  const void *top, size_t depth, bool with_code) {
    const struct ht_python_link *links = chain->links;
    size_t joinable = chain->count, fresh_count = 0, call_count = 0;
    for (const void *frame = top; frame; frame = ht_python_pointer(frame, layout->frame_previous)) {
        size_t place = *ht_chain_place(chain, frame);
        if (place <= joinable && links[place].frame == frame) {
            size_t broken = (size_t)(ht_chain_first_broken(layout, &links[place], with_code) - links);
            if (ht_likely(!broken && links[place].call_count + call_count <= depth &&
                          place + fresh_count <= chain->capacity))
                return (struct ht_chain_change){place, fresh_count};
            joinable = broken ? broken - 1 : 0;
        }
        call_count += !ht_python_is_shim(layout, frame);
        if (ht_unlikely(call_count > depth || fresh_count == chain->capacity))
            return (struct ht_chain_change){0, fresh_count, true};
        chain->fresh[fresh_count++] = frame;
    }
    return (struct ht_chain_change){0, fresh_count};
}

// Makes `frame` the link after `caller`, and returns that link.
HT_INLINE struct ht_python_link *ht_chain_link(const struct ht_python_layout *layout, struct ht_python_chain *chain,
                                               struct ht_python_link *caller, const void *frame, bool with_code) {
    bool is_shim = ht_python_is_shim(layout, frame);
    caller[1] = (struct ht_python_link){frame, ht_python_instruction(layout, frame, with_code),
                                        caller->call_count + !is_shim, is_shim};
    *ht_chain_place(chain, frame) = (uint16_t)(caller + 1 - chain->links);
    return caller + 1;
}
