#include "stack/python_fingerprint.h"

// The frames nearest the top come and go too quickly to belong to the prefix.
enum { VOLATILE_FRAMES = 3, LONG_WALKS_PER_REBUILD = 8 };

HT_INLINE uint64_t instruction_of(const struct ht_python_layout *layout, const void *frame, bool with_code) {
    return with_code ? ht_python_key(frame, layout->frame_code, layout->frame_position)
                     : ht_python_field(uint64_t, frame, layout->frame_position);
}

// For a prefix whose first frame is on the stack. Each other frame is read only once the one before has led to it.
HT_INLINE bool is_intact(const struct ht_python_layout *layout, const struct ht_python_prefix *prefix, bool with_code) {
    const struct ht_prefix_entry *entry = prefix->entries;
    for (const void *frame = entry->frame; frame; entry++) {
        const void *caller = ht_python_pointer(frame, layout->frame_previous);
        if (instruction_of(layout, frame, with_code) != entry->instruction || caller != entry[1].frame)
            return false;
        frame = ht_load(entry[1].frame); // Using `caller` would wait for its load.
    }
    return true;
}

static HT_NOINLINE void rebuild(const struct ht_python_layout *layout, struct ht_python_prefix *prefix,
                                const void *top) {
    const void *frame = top;
    for (size_t i = 0; frame && i < VOLATILE_FRAMES; i++)
        frame = ht_python_pointer(frame, layout->frame_previous);
    bool with_code = !ht_python_position_tells_code(layout);
    uint64_t fingerprint = 0, scale = 1;
    size_t count = 0;
    for (; frame && count < HT_PREFIX_FRAMES; frame = ht_python_pointer(frame, layout->frame_previous)) {
        uint64_t instruction = instruction_of(layout, frame, with_code);
        prefix->entries[count++] = (struct ht_prefix_entry){frame, instruction};
        fingerprint = ht_hash_word(fingerprint) + instruction;
        scale = ht_hash_word(scale);
    }
    prefix->entries[frame ? 0 : count].frame = NULL;
    prefix->fingerprint = fingerprint;
    prefix->scale = scale;
}

HT_INLINE uint64_t hash_rest(const struct ht_python_layout *layout, struct ht_python_prefix *prefix, const void *top,
                             const void *frame, uint64_t fingerprint, bool with_code) {
    size_t walked = 0;
    for (const void *prefix_top = prefix->entries->frame; frame;
         frame = ht_python_pointer(frame, layout->frame_previous)) {
        if (frame == prefix_top && is_intact(layout, prefix, with_code)) {
            fingerprint = fingerprint * prefix->scale + prefix->fingerprint;
            break;
        }
        if (++walked > prefix->limit)
            return 0;
        fingerprint = ht_hash_word(fingerprint) + instruction_of(layout, frame, with_code);
    }
    bool was_long = walked > (with_code ? HT_SHORT_WALK_FRAMES : 0);
    if (was_long && ++prefix->long_walks % LONG_WALKS_PER_REBUILD == 0)
        rebuild(layout, prefix, top);
    return fingerprint;
}

uint64_t ht_python_fingerprint_rest(const struct ht_python_layout *layout, struct ht_python_prefix *prefix,
                                    const void *top, const void *frame, uint64_t fingerprint) {
    if (!prefix->limit)
        return 0;
    return ht_python_position_tells_code(layout) ? hash_rest(layout, prefix, top, frame, fingerprint, false)
                                                 : hash_rest(layout, prefix, top, frame, fingerprint, true);
}
