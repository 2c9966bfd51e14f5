// A fingerprint is a hash of the instruction that each frame of the calling thread's Python stack is at.
//
// Following the frames takes one load after another. The outer part of a deep stack seldom changes, so it is written
// down as a prefix, whose frames can be checked all at once. A fingerprint is the same with any prefix or none.
#pragma once

#include "base/hash.h"
#include "stack/python_frames.h"

enum { HT_PREFIX_FRAMES = 512, HT_SHORT_WALK_FRAMES = 8 };

// Zeros are an empty prefix.
struct ht_python_prefix {
    uint64_t fingerprint, scale; // What its frames add to a fingerprint, and multiply it by.
    size_t limit;                // The most frames to follow after a short walk.
    uint32_t long_walks;
    struct ht_prefix_entry {
        const void *frame; // NULL after the outermost.
        uint64_t instruction;
    } entries[HT_PREFIX_FRAMES + 1];
};

// Goes on from `frame`, which is `top` or one of its callers.
uint64_t ht_python_fingerprint_rest(const struct ht_python_layout *layout, struct ht_python_prefix *prefix,
                                    const void *top, const void *frame, uint64_t fingerprint);

// From 3.11 a position is an address inside the code object, unless threads have copies of the code.
HT_INLINE bool ht_python_position_tells_code(const struct ht_python_layout *layout) {
    return layout->minor > 10 && !layout->frame_copy;
}

// Mixes into `fingerprint` the frames from `top` outward. Returns 0 if there are too many.
HT_INLINE uint64_t ht_python_fingerprint(const struct ht_python_layout *layout, struct ht_python_prefix *prefix,
                                         const void *top, uint64_t fingerprint) {
    const void *frame = top, *prefix_top = prefix->entries->frame;
    if (ht_likely(ht_python_position_tells_code(layout))) {
        const size_t position = layout->frame_position, previous = layout->frame_previous;
#pragma GCC unroll 8
        for (size_t i = 0; i < HT_SHORT_WALK_FRAMES; i++) {
            fingerprint = ht_hash_word(fingerprint) + ht_python_field(uint64_t, frame, position);
            frame = ht_python_pointer(frame, previous);
            if (frame == prefix_top || !frame)
                break;
        }
    }
    return frame ? ht_python_fingerprint_rest(layout, prefix, top, frame, fingerprint) : fingerprint;
}
