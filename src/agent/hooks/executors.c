// ThreadPoolExecutor, which is behind asyncio.to_thread too, and aiosqlite put each job on a SimpleQueue. A worker
// does that job from when it gets it until it asks that queue for the next.
#include "agent/hooks/python_modules.h"
#include "agent/stacks/submitters.h"
#include "agent/threads/gate.h"

enum { PUT_FLAGS = HT_METHOD_IS_FAST_CALL | HT_METHOD_TAKES_KEYWORDS, GET_FLAGS = PUT_FLAGS | HT_METHOD_TAKES_CLASS };

typedef void *putter(void *queue, void *const *arguments, ptrdiff_t count, void *keywords);
typedef void *getter(void *queue, void *type, void *const *arguments, ptrdiff_t count, void *keywords);

static struct {
    putter *put, *put_nowait;
    getter *get, *get_nowait;
} real;

static const char unseen_job; // Stands for the item.

static bool is_work_item(const struct ht_python_layout *layout, const void *item) {
    return ht_python_is_a(layout, item, "_WorkItem");
}

static void note_put(const void *queue, const void *item) {
    const struct ht_python_layout *layout = ht_python_current_layout();
    bool is_job = layout && (is_work_item(layout, item) || (ht_python_is_a(layout, item, "tuple") &&
                                                            ht_is_called_from(layout, "/aiosqlite/core.py")));
    if (is_job && ht_enter()) {
        ht_submitter_leave(item, queue, ht_submitter_here(ht_tls.thread, HT_JOB_MARKER));
        ht_leave();
    }
}

static void note_got(const void *queue, const void *item) {
    const struct ht_python_layout *layout = ht_python_current_layout();
    if (!layout || !(is_work_item(layout, item) || ht_python_is_a(layout, item, "tuple")) || !ht_enter())
        return;
    struct ht_submitter submitter = ht_submitter_take(item, queue);
    if (!submitter.node && is_work_item(layout, item))
        submitter = ht_submitter_take(&unseen_job, NULL);
    if (submitter.node) {
        ht_own_work.queue = queue;
        ht_submitter_adopt(submitter);
    }
    ht_leave();
}

static void *put_by(putter *call, void *queue, void *const *arguments, ptrdiff_t count, void *keywords) {
    note_put(queue, count ? arguments[0] : NULL);
    return call(queue, arguments, count, keywords);
}

static void *get_by(getter *call, void *queue, void *type, void *const *arguments, ptrdiff_t count, void *keywords) {
    if (ht_own_work.queue == queue)
        ht_submitter_adopt((struct ht_submitter){0});
    void *item = call(queue, type, arguments, count, keywords);
    note_got(queue, item);
    return item;
}

static void *put(void *queue, void *const *arguments, ptrdiff_t count, void *keywords) {
    return put_by(real.put, queue, arguments, count, keywords);
}

static void *put_nowait(void *queue, void *const *arguments, ptrdiff_t count, void *keywords) {
    return put_by(real.put_nowait, queue, arguments, count, keywords);
}

static void *get(void *queue, void *type, void *const *arguments, ptrdiff_t count, void *keywords) {
    return get_by(real.get, queue, type, arguments, count, keywords);
}

static void *get_nowait(void *queue, void *type, void *const *arguments, ptrdiff_t count, void *keywords) {
    return get_by(real.get_nowait, queue, type, arguments, count, keywords);
}

bool ht_hook_queues(const struct ht_python_layout *layout, const void *module) {
    const struct ht_method_hook hooks[] = {
        {"get", GET_FLAGS, get, (void **)&real.get},
        {"get_nowait", GET_FLAGS, get_nowait, (void **)&real.get_nowait},
        {"put", PUT_FLAGS, put, (void **)&real.put},
        {"put_nowait", PUT_FLAGS, put_nowait, (void **)&real.put_nowait},
    };
    return ht_hook_methods(layout, ht_module_item(layout, module, "SimpleQueue"), hooks, HT_COUNT(hooks));
}

// An executor starts a thread from within the call that submits.
void ht_queues_note_unseen_job(void) {
    const struct ht_python_layout *layout = ht_python_current_layout();
    const void *start = layout ? ht_python_top_frame(layout, ht_python.thread_state()) : NULL;
    const void *caller = start ? ht_python_pointer(start, layout->frame_previous) : NULL;
    if (caller && ht_python_field(uint8_t, caller, layout->frame_owner) < HT_PYTHON_FIRST_SHIM_OWNER &&
        ht_python_matches(layout, ht_python_pointer(ht_python_code(layout, caller), layout->code_name), HT_MATCH_ENDING,
                          "_adjust_thread_count"))
        ht_submitter_leave(&unseen_job, NULL, ht_submitter_here(ht_tls.thread, HT_JOB_MARKER));
}
