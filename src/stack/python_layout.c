#include "stack/python_layout.h"

#define OBJECTS(header, ascii, compact, kind_shift)                                                                    \
    .object_header = (header), .ascii_data = (ascii), .compact_data = (compact), .string_kind_shift = (kind_shift)
#define FRAME(previous, code, position, owner, locals)                                                                 \
    .frame_previous = (previous), .frame_code = (code), .frame_position = (position), .frame_owner = (owner),          \
    .frame_locals = (locals)
#define CODE(size, file, name, line_table, first_line, first_traceable)                                                \
    .code_size = (size), .code_file = (file), .code_name = (name), .code_line_table = (line_table),                    \
    .code_first_line = (first_line), .code_first_traceable = (first_traceable)
#define THREADS(interpreters, next, threads, handle)                                                                   \
    .runtime_interpreters = (interpreters), .interpreter_next = (next), .interpreter_threads = (threads),              \
    .thread_handle = (handle)
#define COLLECTOR(collector, is_running) .interpreter_collector = (collector), .collector_is_running = (is_running)
#define PENDING(any, main) .interpreter_pending_lock = (any), .runtime_pending_lock = (main)
#define NAMES(argument_count, constants, local_names, globals, builtins, namespace)                                    \
    .code_argument_count = (argument_count), .code_constants = (constants), .code_local_names = (local_names),         \
    .frame_globals = (globals), .frame_builtins = (builtins), .frame_namespace = (namespace)
#define PARTS(generator, tuple, traceback)                                                                             \
    .generator_frame = (generator), .tuple_items = (tuple), .exception_traceback = (traceback)
#define CONTEXT(context, status, flags) .thread_context = (context), .thread_status = (status), .code_flags = (flags)
#define AWAIT(state, awaiting, stack_top, depth)                                                                       \
    .generator_state = (state), .awaiting_state = (awaiting), .frame_stack_top = (stack_top), .awaited_depth = (depth)

// clang-format off
static const struct ht_python_layout layouts[] = {
    {.minor = 10, OBJECTS(16, 48, 72, 2), FRAME(24, 32, 96, 15, 352), CODE(176, 104, 112, 120, 40, 0),
     .runtime_finalizing = 16, .thread_frame = 24, .thread_cframe = 48, .cframe_previous = 8, .type_cached_keys = 872,
     COLLECTOR(616, 200), NAMES(16, 56, 72, 48, 40, 56), PARTS(0, 24, 32), PENDING(80, 0),
     CONTEXT(240, 0, 36), AWAIT(108, -1, 80, 1),
     THREADS(32, 0, 8, 176), .code_stack_size = 32, .frame_value_stack = 64},
    {.minor = 11, OBJECTS(16, 48, 72, 2), FRAME(48, 32, 56, 69, 72), CODE(184, 112, 128, 136, 72, 168),
     .runtime_finalizing = 24, .thread_cframe = 56, .cframe_frame = 8, .cframe_previous = 16, .frame_is_entry = 68,
     .type_cached_keys = 872, .object_dict = -24,
     COLLECTOR(648, 200), NAMES(56, 24, 96, 8, 16, 24), PARTS(80, 24, 40), PENDING(112, 0),
     CONTEXT(224, 0, 48), AWAIT(75, -1, 64, 1),
     THREADS(40, 0, 16, 152), .code_stack_size = 68, .code_locals = 76},
    {.minor = 12, OBJECTS(16, 40, 56, 2), FRAME(8, 0, 56, 70, 72), CODE(192, 112, 128, 136, 68, 176),
     .runtime_finalizing = 24, .thread_cframe = 56, .cframe_frame = 0, .type_cached_keys = 880, .object_dict = -24,
     COLLECTOR(112, 200), NAMES(52, 24, 96, 24, 32, 40), PARTS(72, 24, 40), PENDING(408, 2024),
     CONTEXT(208, 24, 48), AWAIT(67, -1, 64, 1),
     THREADS(40, 0, 72, 136), .code_stack_size = 64, .code_locals = 72},
    {.minor = 13, OBJECTS(16, 40, 56, 2), FRAME(8, 0, 56, 70, 72), CODE(200, 112, 128, 136, 68, 184),
     .runtime_finalizing = 32, .thread_frame = 72, .type_cached_keys = 880, .object_dict = -24,
     COLLECTOR(80, 576), NAMES(52, 24, 96, 24, 32, 40), PARTS(72, 24, 40), PENDING(40, 2672),
     CONTEXT(208, 32, 48), AWAIT(67, -1, 64, 1),
     THREADS(40, 64, 72, 192), .code_stack_size = 64, .code_locals = 72},
    {.minor = 14, OBJECTS(16, 40, 56, 2), FRAME(8, 0, 56, 74, 80), CODE(208, 112, 128, 136, 68, 192),
     .runtime_finalizing = 32, .thread_frame = 72, .type_cached_keys = 880, .object_dict = -24,
     COLLECTOR(88, 656), NAMES(52, 24, 96, 24, 32, 40), PARTS(72, 32, 40), PENDING(40, 2856),
     CONTEXT(208, 32, 48), AWAIT(67, -1, 64, 1),
     THREADS(40, 64, 72, 216), .code_stack_size = 64, .code_locals = 72},
    {.minor = 15, OBJECTS(16, 40, 56, 2), FRAME(8, 0, 56, 74, 80), CODE(208, 112, 128, 136, 68, 192),
     .runtime_finalizing = 32, .thread_frame = 72, .type_cached_keys = 888, .object_dict = -24,
     COLLECTOR(88, 760), NAMES(52, 24, 96, 24, 32, 40), PARTS(72, 32, 40), PENDING(40, 2984),
     CONTEXT(232, 32, 48), AWAIT(67, 2, 64, 2),
     THREADS(40, 64, 72, 240), .code_stack_size = 64, .code_locals = 72},

    {.minor = 13, .free_threaded = true,
     OBJECTS(32, 56, 72, 2), FRAME(8, 0, 56, 70, 72), CODE(216, 128, 144, 152, 84, 200),
     .runtime_finalizing = 32, .thread_frame = 72, .type_cached_keys = 896, .object_dict = -8,
     COLLECTOR(80, 576), NAMES(68, 40, 112, 24, 32, 40), PARTS(88, 40, 56), PENDING(40, 2672),
     CONTEXT(208, 32, 64), AWAIT(83, -1, 64, 1),
     THREADS(40, 64, 72, 192), .code_stack_size = 80, .code_locals = 88},
    {.minor = 14, .free_threaded = true,
     OBJECTS(32, 56, 72, 8), FRAME(8, 0, 56, 78, 80), CODE(232, 128, 144, 152, 84, 208),
     .runtime_finalizing = 32, .thread_frame = 72, .frame_copy = 72, .code_copies = 224, .type_cached_keys = 896,
     .object_dict = -8,
     COLLECTOR(88, 656), NAMES(68, 40, 112, 24, 32, 40), PARTS(88, 48, 56), PENDING(40, 2856),
     CONTEXT(208, 32, 64), AWAIT(83, -1, 64, 1),
     THREADS(40, 64, 72, 216), .code_stack_size = 80, .code_locals = 88},
    {.minor = 15, .free_threaded = true,
     OBJECTS(32, 56, 72, 8), FRAME(8, 0, 56, 78, 80), CODE(232, 128, 144, 152, 84, 208),
     .runtime_finalizing = 32, .thread_frame = 72, .frame_copy = 72, .code_copies = 224, .type_cached_keys = 904,
     .object_dict = -8,
     COLLECTOR(88, 760), NAMES(68, 40, 112, 24, 32, 40), PARTS(88, 48, 56), PENDING(40, 2984),
     CONTEXT(232, 32, 64), AWAIT(83, 2, 64, 2),
     THREADS(40, 64, 72, 240), .code_stack_size = 80, .code_locals = 88},
};
// clang-format on

const struct ht_python_layout *ht_python_layout(unsigned minor, bool free_threaded) {
    for (size_t i = 0; i < HT_COUNT(layouts); i++)
        if (layouts[i].minor == minor && layouts[i].free_threaded == free_threaded)
            return &layouts[i];
    return NULL;
}
