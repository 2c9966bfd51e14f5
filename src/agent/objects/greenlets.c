#include "agent/objects/greenlets.h"

#include "agent/objects/address_space.h"

enum { WORD = sizeof(void *), GREENLET_STATE = 2 * WORD, STATE_WORDS = 24 };

// _PyStackChunk.
struct chunk {
    const struct chunk *previous;
    size_t size, top; // The second is in words, and set once a newer chunk has been added.
    uintptr_t data[];
};

_Static_assert(sizeof(struct chunk) == HT_PYTHON_CHUNK_DATA, "a chunk is as CPython has it");

static const uintptr_t *state_of(const void *greenlet) {
    const uintptr_t *state = ht_body_pointer(greenlet, GREENLET_STATE);
    return ht_can_read((uintptr_t)state, STATE_WORDS * sizeof *state) ? state : NULL;
}

const void *ht_greenlet_top_frame(const void *greenlet) {
    const uintptr_t *state = state_of(greenlet);
    for (size_t i = 0; state && i < STATE_WORDS; i++)
        if (ht_is_object(state[i]) && ht_type_of((const void *)state[i])->kind == HT_KIND_FRAME)
            return (const void *)state[i];
    return NULL;
}

static bool is_instance(const void *word, const void *type) {
    return ht_is_object((uintptr_t)word) && ht_class_of(word) == type;
}

// The frames lie one after another. Their links are of no use, since from 3.12 those pass through the C stack, which
// another greenlet has by now.
static void each_frame_in(const uintptr_t *at, const uintptr_t *end, void visit(const void *frame)) {
    const struct ht_python_layout *layout = ht_interpreter.layout;
    while (at + layout->frame_locals / WORD <= end) {
        if (!is_instance(ht_python_code(layout, at), ht_interpreter.code_type) ||
            !is_instance(ht_python_pointer(at, layout->frame_globals), ht_interpreter.dict_type)) {
            at++;
            continue;
        }
        struct ht_frame frame = ht_frame_read(at);
        if (frame.has_begun && frame.slots + frame.slot_count <= end && !ht_frame_is_running(at))
            visit(at);
        at = frame.slots + frame.slot_count;
    }
}

void ht_each_greenlet_frame(const void *greenlet, void visit(const void *frame)) {
    const uintptr_t *state = state_of(greenlet);
    // It has saved the thread's newest chunk, the top of the stack, and the chunk's end.
    for (size_t i = 0; state && i + 2 < STATE_WORDS; i++) {
        const struct chunk *chunk = (const struct chunk *)state[i];
        if (state[i] >= state[i + 1] || state[i + 1] > state[i + 2] ||
            !ht_can_read(state[i], state[i + 2] - state[i]) || state[i + 2] - state[i] < sizeof *chunk ||
            chunk->size != state[i + 2] - state[i])
            continue;
        each_frame_in(chunk->data, (const uintptr_t *)state[i + 1], visit);
        for (chunk = chunk->previous; chunk; chunk = chunk->previous)
            each_frame_in(chunk->data, chunk->data + chunk->top, visit);
        return;
    }
}
