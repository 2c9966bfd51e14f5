// A task's coroutine is the outermost on its stack. One that asyncio's own code calls begins another task: an eager
// task starts within the call that creates it, and a job may run a loop of its own.
#include "profile/tasks.h"

#include "base/text.h"

uint32_t *ht_task_places(const struct ht_places *places) {
    const struct ht_capture *capture = places->capture;
    uint32_t *tasks = ht_new(uint32_t, capture->nodes.count);
    ht_auto_free bool *is_in_asyncio = ht_new(bool, capture->nodes.count);
    for (size_t id = 1; id < capture->nodes.count; id++) {
        struct ht_node node = capture->nodes.items[id];
        const struct ht_frame *frame = &capture->frames.items[node.frame];
        const struct ht_symbol *symbol = &capture->symbols.items[frame->symbol];
        bool is_new_process =
            frame->kind == HT_FRAME_MARKER && ht_node_is_marker(capture, (uint32_t)id, "[new process]");
        tasks[id] = is_new_process ? 0 : tasks[node.parent];
        if (frame->kind != HT_FRAME_PYTHON) {
            is_in_asyncio[id] = is_in_asyncio[node.parent];
        } else if (!symbol->is_coroutine) {
            const char *within = tasks[id] ? ht_path_within_python(ht_capture_string(capture, symbol->file)) : NULL;
            is_in_asyncio[id] = within && ht_starts_with(within, "asyncio/");
        } else if (!tasks[id] || is_in_asyncio[node.parent]) {
            tasks[id] = *ht_places_of_frame(places, node.frame).first;
        }
    }
    return tasks;
}

bool ht_capture_has_tasks(const struct ht_capture *capture) {
    ht_vector_each (symbol, &capture->symbols)
        if (symbol->is_coroutine)
            return true;
    return false;
}
