// Gives a stack's frames their texts and names.
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/core/lock.h"
#include "agent/stacks/modules.h"
#include "agent/store/stack_table.h"
#include "api/api.h"
#include "base/tally.h"
#include "ledger/frames.h"
#include "reader/names.h"

_Static_assert((unsigned)HEAPTIDE_FRAME_NATIVE == (unsigned)HT_FRAME_NATIVE, "kinds are converted by casting");

// A copy of one frame, since the ledger may be replaced while the visitor runs.
struct copy {
    struct heaptide_frame frame;
    char name[2 * HT_LEDGER_TEXT_BYTES + 1], place[HT_LEDGER_TEXT_BYTES + 1];
    struct ht_names names;
};

static void copy_text(char *out, uint32_t id, bool as_hexadecimal) {
    const struct ht_ledger_text *text = ht_ledger_record(id);
    size_t length = id ? ht_min(text->length, (uint32_t)HT_LEDGER_TEXT_BYTES) : 0;
    memcpy(out, text->bytes, length);
    out[length] = '\0';
    for (size_t i = 0; as_hexadecimal && i < length; i++)
        (void)snprintf(out + 2 * i, 3, "%02x", (uint8_t)text->bytes[i]);
}

static void copy_from_ledger(struct copy *copy, const struct ht_ledger_frame *source) {
    struct heaptide_frame *frame = &copy->frame;
    uint32_t kind = source->kind == HT_LEDGER_FRAME_COROUTINE ? HT_FRAME_PYTHON : source->kind;
    *frame = (struct heaptide_frame){sizeof *frame, kind, .function = "", .file = "", .module = "", .build_id = ""};
    copy_text(copy->name, source->name, kind == HT_FRAME_NATIVE);
    copy_text(copy->place, kind < HT_FRAME_KIND_COUNT ? source->file : 0, false);
    if (kind >= HT_FRAME_KIND_COUNT) {
        frame->kind = HEAPTIDE_FRAME_NATIVE;
        frame->module = HT_GENERATED_MODULE;
        frame->function = copy->name;
        frame->offset = ht_generated_frame_address(source);
        frame->address = (const void *)frame->offset;
    } else if (kind == HT_FRAME_NATIVE) {
        frame->build_id = copy->name;
        frame->module = copy->place;
        frame->offset = source->position;
        frame->address = (const void *)ht_frame_address(source);
    } else {
        frame->function = copy->name;
        frame->file = copy->place;
        frame->line = source->position;
    }
}

// Moves `stack` on to its caller. Returns false if it is no stack.
static bool copy_frame(heaptide_stack_id *stack, struct copy *copy) {
    HT_OUTSIDE_CALL();
    HT_HOLD_SESSION();
    if (!ht_agent.has_tables || !ht_lock())
        return false;
    bool exists = ht_node_exists(*stack);
    if (exists) {
        copy_from_ledger(copy, ht_node_frame(*stack));
        *stack = ht_node_parent(*stack);
    }
    ht_unlock();
    return exists;
}

static void find_names(struct copy *copy) {
    static void (*names)(const char *path, const char *build_id, uint64_t address, struct ht_names *names);
    static bool has_tried;
    HT_OUTSIDE_CALL();
    if (!ht_acquire(has_tried)) { // With the release below: `names` is stored.
        char *path = ht_path_beside_library("libheaptide-reader.so");
        void *reader = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
        ht_store(names, reader ? dlsym(reader, "heaptide_reader_names") : NULL);
        ht_release(has_tried, true); // With the acquire above.
        free(path);
    }
    if (ht_load(names))
        ht_load(names)(copy->frame.module, copy->frame.build_id, copy->frame.offset, &copy->names);
}

static bool visit_places(struct copy *copy, bool native_names, heaptide_frame_visitor *visit, void *context) {
    copy->names.count = 0;
    if (native_names && copy->frame.kind == HEAPTIDE_FRAME_NATIVE &&
        strcmp(copy->frame.module, HT_GENERATED_MODULE) != 0)
        find_names(copy);
    for (size_t i = 0; i < copy->names.count; i++) {
        copy->frame.function = copy->names.places[i].function;
        copy->frame.file = copy->names.places[i].file;
        copy->frame.line = copy->names.places[i].line;
        if (!visit(&copy->frame, context))
            return false;
    }
    return copy->names.count || visit(&copy->frame, context);
}

static struct copy *new_copy(void) {
    HT_OUTSIDE_CALL();
    return malloc(sizeof(struct copy));
}

static void free_copy(struct copy *const *copy) {
    HT_OUTSIDE_CALL();
    free(*copy);
}

bool heaptide_stack_frames(heaptide_stack_id stack, bool native_names, heaptide_frame_visitor *visit, void *context) {
    HT_DEFER(heaptide_stack_frames, stack, native_names, visit, context);
    __attribute__((cleanup(free_copy))) struct copy *copy = new_copy();
    for (bool goes_on = true; stack && goes_on; goes_on = visit_places(copy, native_names, visit, context))
        if (!copy || !visit || !copy_frame(&stack, copy))
            return false;
    return true;
}

struct text {
    char *start;
    size_t capacity, length;
};

static bool write_line(const struct heaptide_frame *frame, void *context) {
    struct text *text = context;
    size_t room = text->capacity - ht_min(text->length, text->capacity);
    char *out = room ? text->start + text->length : NULL, offset[24];
    (void)snprintf(offset, sizeof offset, "0x%" PRIx64, frame->offset);
    const char *name = *frame->function ? frame->function : offset;
    int length;
    if (frame->kind == HEAPTIDE_FRAME_MARKER)
        length = snprintf(out, room, "%s\n", name);
    else if (frame->line)
        length = snprintf(out, room, "%s (%s:%u)\n", name, basename(frame->file), frame->line);
    else
        length = snprintf(out, room, "%s (%s)\n", name, basename(*frame->module ? frame->module : frame->file));
    text->length += (size_t)ht_max(length, 0);
    return true;
}

size_t heaptide_format_stack(heaptide_stack_id stack, char *start, size_t capacity) {
    HT_DEFER(heaptide_format_stack, stack, start, capacity);
    struct text text = {start, capacity};
    if (capacity)
        *start = '\0';
    heaptide_stack_frames(stack, true, write_line, &text);
    return text.length;
}
