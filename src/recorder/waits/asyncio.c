// The C class of tasks is in no header. In every version its last objects are the coroutine, the name and the context,
// and from 3.14 the link in its thread's list follows them. So offsets are found by looking for those types.
#include "recorder/waits/asyncio.h"

#include "recorder/remote/memory.h"
#include "recorder/waits/objects.h"

enum { WORD = sizeof(void *), CONTEXT_FROM_COROUTINE = 2 * WORD, LINK_FROM_COROUTINE = 3 * WORD };
enum { MOST_TASK_BYTES = 256, MOST_STATE_BYTES = 2048, MOST_TASKS = 1 << 20, LINKS_PER_OPENING = 1024 };

struct search {
    struct ht_remote_tasks *tasks;
    struct ht_remote_interpreter *interpreter;
    uintptr_t coroutine_field;
    bool is_found;
};

static void check_fields(void *context) {
    struct search *search = context;
    const struct ht_python_layout *layout = search->interpreter->layout;
    search->is_found = ht_python_is_a(layout, ht_python_pointer(search->coroutine_field, CONTEXT_FROM_COROUTINE),
                                      "_contextvars.Context") &&
                       ht_python_is_a(layout, ht_python_pointer(search->coroutine_field, 0), "coroutine");
}

static bool is_coroutine_field(struct ht_remote_interpreter *interpreter, uintptr_t address) {
    struct search search = {.interpreter = interpreter, address};
    return ht_remote_try(check_fields, &search) && search.is_found;
}

struct link {
    uintptr_t next, previous;
};

static struct link link_at(uintptr_t address) {
    struct link link;
    return ht_remote_read(HT_OPEN_THREAD, address, &link, sizeof link) ? link : (struct link){0};
}

static size_t find_list(struct ht_remote_interpreter *interpreter, uintptr_t state) {
    for (size_t offset = WORD; offset < MOST_STATE_BYTES; offset += WORD) {
        struct link head = link_at(state + offset);
        if (head.next && head.previous && link_at(head.next).previous == state + offset &&
            link_at(head.previous).next == state + offset &&
            is_coroutine_field(interpreter, head.next - LINK_FROM_COROUTINE))
            return offset;
    }
    return 0;
}

// A task that ends just as it is reached cuts the listing short.
static void list_links(struct ht_remote_tasks *tasks, struct ht_remote_interpreter *interpreter, int tid) {
    ht_vector_each (state, &interpreter->states) {
        tasks->list_offset = tasks->list_offset ? tasks->list_offset : find_list(interpreter, state->address);
        if (!tasks->list_offset)
            continue;
        uintptr_t head = state->address + tasks->list_offset, at = link_at(head).next;
        for (; at && at != head && tasks->all.count < MOST_TASKS; at = link_at(at).next) {
            ht_vector_push(&tasks->all, at);
            if (tasks->all.count % LINKS_PER_OPENING == 0)
                ht_remote_open(tid); // The work after each opening is bounded.
        }
    }
}

static void find_modules(struct ht_remote_tasks *tasks, const struct ht_remote_interpreter *interpreter) {
    ht_vector_each (state, &interpreter->states) {
        const void *frame =
            tasks->modules ? NULL : ht_python_top_frame(interpreter->layout, (const void *)state->address);
        if (frame)
            tasks->modules = (uintptr_t)ht_remote_sys_modules(interpreter->layout, frame);
    }
}

static void find_set(struct ht_remote_tasks *tasks, const struct ht_remote_interpreter *interpreter) {
    const struct ht_python_layout *layout = interpreter->layout;
    find_modules(tasks, interpreter);
    size_t count = tasks->modules ? ht_python_field(size_t, tasks->modules, layout->object_header + HT_PYTHON_SIZE) : 0;
    if (count == tasks->module_count)
        return;
    const void *module = ht_remote_item(layout, (const void *)tasks->modules, "asyncio.tasks");
    const void *weak_set = ht_remote_global(layout, module, layout->minor >= 12 ? "_scheduled_tasks" : "_all_tasks");
    const void *set = weak_set ? ht_python_attribute(layout, ht_remote_dict_next(layout), weak_set, "data") : NULL;
    // While asyncio is being imported, the C module has yet to replace the set.
    bool is_final = ht_remote_global(layout, module, "_CTask");
    tasks->set = is_final && ht_python_is_a(layout, set, "set") ? (uintptr_t)set : 0;
    tasks->module_count = module ? 0 : count;
}

static void list_set(void *context) {
    const struct search *search = context;
    struct ht_remote_tasks *tasks = search->tasks;
    if (!tasks->set)
        find_set(tasks, search->interpreter);
    if (!tasks->set)
        return;
    size_t header = search->interpreter->layout->object_header;
    size_t mask = ht_python_field(size_t, tasks->set, header + HT_PYTHON_SET_MASK);
    uintptr_t table = ht_python_field(uintptr_t, tasks->set, header + HT_PYTHON_SET_TABLE);
    for (size_t at = 0; at <= ht_min(mask, 2 * (size_t)MOST_TASKS); at++) {
        struct entry {
            uintptr_t key;
            intptr_t hash; // -1 for one that has been removed.
        } entry = ht_python_field(struct entry, table, at * sizeof entry);
        if (entry.key && entry.hash != -1)
            ht_vector_push(&tasks->all, entry.key);
    }
}

static void list_states(void *interpreter) {
    ht_remote_interpreter_list_states(interpreter);
}

void ht_remote_tasks_list(struct ht_remote_tasks *tasks, struct ht_remote_interpreter *interpreter, int tid) {
    tasks->all.count = 0;
    ht_remote_open(tid);
    if (!interpreter->layout || (!interpreter->states.count && !ht_remote_try(list_states, interpreter)))
        return;
    if (interpreter->layout->minor >= 14)
        list_links(tasks, interpreter, tid);
    else
        ht_remote_try(list_set, &(struct search){tasks, interpreter});
}

struct task {
    const void *coroutine, *context;
};

static struct task task_at(uintptr_t coroutine_field) {
    return (struct task){ht_python_pointer(coroutine_field, 0),
                         ht_python_pointer(coroutine_field, CONTEXT_FROM_COROUTINE)};
}

static struct task task_in_set(struct ht_remote_tasks *tasks, struct ht_remote_interpreter *interpreter,
                               uintptr_t reference) {
    const struct ht_python_layout *layout = interpreter->layout;
    const void *task = ht_python_pointer(reference, layout->object_header + HT_PYTHON_WEAK_TARGET);
    // Tools such as nest_asyncio put in the class that is written in Python.
    if (ht_python_is_a(layout, task, "Task") &&
        !is_coroutine_field(interpreter, (uintptr_t)task + tasks->coroutine_offset)) {
        ht_python_dict_next *next = ht_remote_dict_next(layout);
        const void *coroutine = ht_python_attribute(layout, next, task, "_coro");
        if (coroutine)
            return (struct task){coroutine, ht_python_attribute(layout, next, task, "_context")};
    }
    for (size_t offset = layout->object_header; !tasks->coroutine_offset && offset < MOST_TASK_BYTES; offset += WORD)
        if (!ht_python_is_a(layout, task, "NoneType") && is_coroutine_field(interpreter, (uintptr_t)task + offset))
            tasks->coroutine_offset = offset;
    return tasks->coroutine_offset ? task_at((uintptr_t)task + tasks->coroutine_offset) : (struct task){0};
}

// The frame of a coroutine or a generator that waits in an await, or NULL.
static const void *awaiting_frame(const struct ht_python_layout *layout, const void *awaited) {
    static const char *const wrappers[] = {"coroutine_wrapper", "async_generator_asend", "async_generator_athrow"};
    for (size_t i = 0; i < HT_COUNT(wrappers); i++)
        if (ht_python_is_a(layout, awaited, wrappers[i]))
            awaited = ht_python_pointer(awaited, layout->object_header);
    if (!ht_python_is_a(layout, awaited, "coroutine") && !ht_python_is_a(layout, awaited, "generator") &&
        !ht_python_is_a(layout, awaited, "async_generator"))
        return NULL;
    const void *frame = layout->generator_frame
                            ? (const void *)((uintptr_t)awaited + layout->generator_frame)
                            : ht_python_pointer(awaited, layout->object_header + HT_PYTHON_OLD_GENERATOR_FRAME);
    const void *holder = layout->generator_frame ? awaited : frame;
    bool is_awaiting = holder && ht_python_field(int8_t, holder, layout->generator_state) == layout->awaiting_state;
    return is_awaiting && ht_python_is_a(layout, ht_python_code(layout, frame), "code") ? frame : NULL;
}

// What a suspended frame awaits is on top of its stack of values.
static const void *awaited_by(const struct ht_python_layout *layout, const void *frame) {
    enum { TAG_BITS = 3 };
    uintptr_t top;
    if (layout->minor >= 14) {
        top = ht_python_field(uintptr_t, frame, layout->frame_stack_top);
    } else {
        size_t slots = ht_python_field(uint32_t, frame, layout->frame_stack_top);
        top = layout->frame_value_stack ? ht_python_field(uintptr_t, frame, layout->frame_value_stack)
                                        : (uintptr_t)frame + layout->frame_locals;
        top = slots ? top + slots * WORD : 0;
    }
    return top ? (const void *)(ht_peek(uintptr_t, top - (size_t)layout->awaited_depth * WORD) & ~(uintptr_t)TAG_BITS)
               : NULL;
}

const void *ht_remote_tasks_read(struct ht_remote_tasks *tasks, struct ht_remote_interpreter *interpreter, size_t index,
                                 size_t limit) {
    const struct ht_python_layout *layout = interpreter->layout;
    uintptr_t listed = tasks->all.items[index];
    struct task task =
        layout->minor >= 14 ? task_at(listed - LINK_FROM_COROUTINE) : task_in_set(tasks, interpreter, listed);
    interpreter->calls.count = interpreter->state = 0;
    for (const void *frame = awaiting_frame(layout, task.coroutine); frame && interpreter->calls.count < limit;
         frame = awaiting_frame(layout, awaited_by(layout, frame)))
        ht_vector_push(&interpreter->calls,
                       (struct ht_python_call){ht_python_key(frame, layout->frame_code, layout->frame_position), frame,
                                               HT_NO_ANCHOR});
    struct ht_python_call *calls = interpreter->calls.items;
    for (size_t i = 0, count = interpreter->calls.count; i < count / 2; i++) {
        struct ht_python_call outer = calls[i];
        calls[i] = calls[count - 1 - i];
        calls[count - 1 - i] = outer;
    }
    ht_remote_interpreter_read_places(interpreter);
    return ht_python_is_a(layout, task.context, "_contextvars.Context") ? task.context : NULL;
}
