#include "reader/own_stacks.h"

#include "base/clock.h"
#include "base/proc.h"
#include "base/tally.h"
#include "base/text.h"
#include "names/interner.h"

struct known_stack {
    uint32_t node;
    bool is_hidden;
};

struct ht_own_stacks {
    ht_stack_frames_function *stack_frames;
    ht_wrap_alloc_function *wrap_alloc;
    char *hidden_prefix;
    int pid;
    int64_t loaded_ns;
    struct ht_capture capture;
    struct ht_interner interner;
    struct ht_map indexes; // From a stack's id to its index in `known`, plus 1.
    HT_VECTOR(struct known_stack) known;
};

struct ht_own_stacks *heaptide_reader_own_stacks(ht_stack_frames_function *stack_frames,
                                                 ht_wrap_alloc_function *wrap_alloc, const char *hidden_prefix) {
    struct ht_own_stacks *own = ht_new(struct ht_own_stacks, 1);
    *own = (struct ht_own_stacks){stack_frames, wrap_alloc, ht_copy_text(hidden_prefix), getpid()};
    own->loaded_ns = ht_proc_load_time(own->pid, ht_clock_ns(CLOCK_REALTIME));
    struct ht_capture *capture = &own->capture;
    ht_capture_init(capture);
    own->interner = (struct ht_interner){.capture = capture, .resolver = ht_resolver_create(true)};
    char arguments[HT_LEDGER_COMMAND_BYTES];
    uint32_t command =
        ht_interner_command(&own->interner, arguments, ht_proc_read(own->pid, "cmdline", arguments, sizeof arguments));
    ht_vector_push(&capture->processes, (struct ht_process){.pid = (uint32_t)own->pid, .command = command});
    ht_vector_push(&capture->images, (struct ht_image){.process = 1});
    ht_auto_free char *folder = get_current_dir_name();
    *ht_capture_run(capture) = (struct ht_run){.folder = ht_interner_string(&own->interner, folder ? folder : ""),
                                               .level = HT_LEVEL_EXACT,
                                               .complete = true,
                                               .first_process = 1};
    return own;
}

struct walk {
    struct ht_own_stacks *own;
    ht_ids frames; // Innermost first.
    bool is_hidden;
};

static uint32_t frame_of(struct ht_own_stacks *own, const struct heaptide_frame *frame) {
    struct ht_interner *interner = &own->interner;
    if (strcmp(frame->module, HT_GENERATED_MODULE) == 0)
        return *frame->function ? ht_generated_frame_named(interner, frame->function)
                                : ht_generated_frame_at(interner, own->pid, frame->offset);
    if (frame->kind == HEAPTIDE_FRAME_NATIVE) {
        struct ht_frame native = {.kind = HT_FRAME_NATIVE, .address = (uint32_t)frame->offset};
        native.module = ht_interner_string(interner, frame->module);
        native.build_id = ht_interner_string(interner, frame->build_id);
        return ht_interner_native_frame(interner, native, own->pid);
    }
    struct ht_symbol symbol = {.line = frame->line};
    symbol.function = ht_interner_string(interner, frame->function);
    symbol.file = ht_interner_string(interner, frame->file);
    return frame->kind == HEAPTIDE_FRAME_PYTHON ? ht_interner_python_frame(interner, symbol, own->loaded_ns)
                                                : ht_interner_named_frame(interner, HT_FRAME_MARKER, symbol);
}

static bool visit_frame(const struct heaptide_frame *frame, void *context) {
    struct walk *walk = context;
    walk->is_hidden |= ht_starts_with(frame->file, walk->own->hidden_prefix);
    ht_vector_push(&walk->frames, frame_of(walk->own, frame));
    return true;
}

static struct known_stack look_up(struct ht_own_stacks *own, heaptide_stack_id id) {
    uint32_t *index = ht_map_insert(&own->indexes, id);
    if (!*index) {
        struct walk walk = {own};
        own->stack_frames(id, false, visit_frame, &walk);
        uint32_t node = 0;
        while (walk.frames.count)
            node = ht_interner_node(&own->interner, node, walk.frames.items[--walk.frames.count]);
        ht_vector_free(&walk.frames);
        *index = (uint32_t)ht_vector_push(&own->known, (struct known_stack){node, walk.is_hidden}) + 1;
    }
    return own->known.items[*index - 1];
}

static uint32_t with_label(struct ht_interner *interner, uint32_t node, heaptide_stack_id id) {
    ht_auto_free char *label = ht_format("#%u", id);
    return ht_interner_marker_under(interner, node, label);
}

struct request {
    struct ht_own_stacks *own;
    const struct heaptide_stack *stacks;
    size_t count;
    bool labelled;
};

static void *replace_rows(void *context) {
    const struct request *request = context;
    struct ht_own_stacks *own = request->own;
    own->capture.rows.count = 1;
    for (size_t i = 0; i < request->count; i++) {
        const struct heaptide_stack *stack = &request->stacks[i];
        struct known_stack known = look_up(own, stack->id);
        if (known.is_hidden && !request->labelled)
            continue;
        uint32_t node = request->labelled ? with_label(&own->interner, known.node, stack->id) : known.node;
        struct ht_tally live = {(int64_t)stack->bytes, (int64_t)(stack->count * HT_ONE_BLOCK)};
        ht_vector_push(&own->capture.rows, (struct ht_row){.image = 1, .node = node, .live = live});
    }
    ht_interner_resolve(&own->interner, true);
    return NULL;
}

const struct ht_capture *heaptide_reader_present(struct ht_own_stacks *own, const struct heaptide_stack *stacks,
                                                 size_t count, bool labelled) {
    // As a wrapped request that yields no block, so that symbol tables are not counted as the program's memory.
    own->wrap_alloc(replace_rows, &(struct request){own, stacks, count, labelled}, 0);
    return &own->capture;
}
