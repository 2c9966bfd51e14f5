#include "stack/python_fingerprint.h"

// The frames nearest the top come and go too quickly to belong to the trunk.
enum { CROWN_FRAMES = 3, LONG_WALKS_PER_GROWTH = 8 };

HT_INLINE uint64_t instruction_of(const struct ht_python_layout *layout, const void *frame, bool with_code) {
    return with_code ? ht_python_key(frame, layout->frame_code, layout->frame_position)
                     : ht_python_field(uint64_t, frame, layout->frame_position);
}

// For a trunk whose first frame is on the stack. Each other frame is read only once the one before has led to it.
HT_INLINE bool stands(const struct ht_python_layout *layout, const struct ht_python_prefix *trunk, bool with_code) {
    const struct ht_trunk_step *step = trunk->steps;
    for (const void *frame = step->frame; frame; step++) {
        const void *caller = ht_python_pointer(frame, layout->frame_previous);
        if (instruction_of(layout, frame, with_code) != step->instruction || caller != step[1].frame)
            return false;
        frame = ht_load(step[1].frame); // Using `caller` would wait for its load.
    }
    return true;
}

static HT_NOINLINE void regrow(const struct ht_python_layout *layout, struct ht_python_prefix *trunk, const void *top) {
    const void *frame = top;
    for (size_t i = 0; frame && i < CROWN_FRAMES; i++)
        frame = ht_python_pointer(frame, layout->frame_previous);
    bool with_code = !ht_python_position_tells_code(layout);
    uint64_t print = 0, scale = 1;
    size_t count = 0;
    for (; frame && count < HT_TRUNK_FRAMES; frame = ht_python_pointer(frame, layout->frame_previous)) {
        uint64_t instruction = instruction_of(layout, frame, with_code);
        trunk->steps[count++] = (struct ht_trunk_step){frame, instruction};
        print = ht_hash_word(print) + instruction;
        scale = ht_hash_word(scale);
    }
    trunk->steps[frame ? 0 : count].frame = NULL;
    trunk->print = print;
    trunk->scale = scale;
}

HT_INLINE uint64_t print_rest(const struct ht_python_layout *layout, struct ht_python_prefix *trunk, const void *top,
                              const void *frame, uint64_t print, bool with_code) {
    size_t walked = 0;
    for (const void *fork = trunk->steps->frame; frame; frame = ht_python_pointer(frame, layout->frame_previous)) {
        if (frame == fork && stands(layout, trunk, with_code)) {
            print = print * trunk->scale + trunk->print;
            break;
        }
        if (++walked > trunk->limit)
            return 0;
        print = ht_hash_word(print) + instruction_of(layout, frame, with_code);
    }
    bool was_long = walked > (with_code ? HT_SHORT_WALK_FRAMES : 0);
    if (was_long && ++trunk->long_walks % LONG_WALKS_PER_GROWTH == 0)
        regrow(layout, trunk, top);
    return print;
}

uint64_t ht_python_fingerprint_rest(const struct ht_python_layout *layout, struct ht_python_prefix *trunk,
                                    const void *top, const void *frame, uint64_t print) {
    if (!trunk->limit)
        return 0;
    return ht_python_position_tells_code(layout) ? print_rest(layout, trunk, top, frame, print, false)
                                                 : print_rest(layout, trunk, top, frame, print, true);
}
