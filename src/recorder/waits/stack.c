#include "recorder/waits/stack.h"

#include "ledger/handshake.h"
#include "recorder/remote/memory.h"
#include "stack/merge.h"
#include "stack/unwind.h"

void ht_remote_stack_deinit(struct ht_remote_stack *stack) {
    ht_remote_code_forget(&stack->code);
    ht_remote_interpreter_deinit(&stack->interpreter);
    ht_vectors_free(&stack->calls, &stack->tags, &stack->tasks.all);
}

void ht_remote_stack_describe(struct ht_remote_stack *stack, const struct ht_process_description *description) {
    // Acquire, with the release in agent/time/waits.c: the rest of the description is there.
    stack->interpreter.layout = ht_python_layout(ht_acquire(description->python_minor), description->is_free_threaded);
    stack->description = *description;
    stack->description.depth = ht_min(stack->description.depth, (uint32_t)HT_MAX_DEPTH);
    stack->interpreter.runtime = stack->description.python_runtime;
    stack->interpreter.states.count = 0;
    stack->code.link_maps = stack->description.link_maps;
    stack->code.agent_code = stack->description.agent_code;
}

static bool has_changed(uint64_t *generation, uint64_t address) {
    uint64_t last = *generation;
    *generation = address ? ht_peek(uint64_t, address) : 0;
    return *generation != last;
}

// Addresses are used again once a library has been closed, or code has died.
static void forget_what_is_stale(struct ht_remote_stack *stack) {
    enum { MOST_KEPT = 1 << 16 };
    if (has_changed(&stack->modules_generation, stack->description.modules_generation) ||
        stack->code.sites.count > MOST_KEPT)
        ht_remote_code_forget(&stack->code);
    if (has_changed(&stack->code_generation, stack->description.code_generation) ||
        stack->interpreter.frames.count > MOST_KEPT)
        ht_map_free(&stack->interpreter.frames);
}

static void unwind(void *context) {
    struct ht_remote_stack *stack = context;
    struct ht_registers registers = {.pc = stack->blocking.pc, .sp = stack->blocking.sp};
    struct ht_stack_window window = {registers.sp, registers.sp};
    bool knows_fp = false;
    while (stack->calls.count < stack->description.depth) {
        uint32_t site = ht_remote_code_site(&stack->code, registers.pc);
        ht_vector_push(&stack->calls, (struct ht_remote_frame){site, registers.sp});
        union ht_rule rule = stack->code.sites.items[site].rule;
        if (rule.kind == HT_RULE_LEAF && stack->calls.count == 1) {
            knows_fp = ht_find_frame_beyond_leaf(&stack->code, &registers, rule);
            if (!knows_fp)
                return;
            continue;
        }
        bool must_search = !knows_fp && (rule.kind == HT_RULE_FROM_FP || rule.kind == HT_RULE_REALIGNED);
        if (must_search)
            registers.fp = ht_find_frame_pointer(&stack->code, registers);
        if (must_search && !registers.fp)
            return;
        knows_fp |= must_search ? registers.fp >= registers.sp : rule.fp_words || rule.kind == HT_RULE_SIGNAL;
        if (!ht_unwind_step(&registers, rule, &window)) {
            stack->is_broken = rule.kind != HT_RULE_OUTERMOST && registers.pc;
            return;
        }
    }
    stack->is_broken = false;
    stack->is_truncated = true;
}

static const struct ht_tags *tags_of(const struct ht_remote_stack *stack) {
    return stack->description.tags ? ht_python_pointer(stack->description.tags, 0) : NULL;
}

static void copy_tags(struct ht_remote_stack *stack, union ht_tag_sets sets) {
    const struct ht_tags *tags = sets.word ? tags_of(stack) : NULL;
    struct ht_tag_list list = tags ? ht_tags_in_sets(tags, sets) : (struct ht_tag_list){0};
    ht_vector_resize(&stack->tags, list.count);
    for (size_t i = 0; i < list.count; i++) {
        ht_peek_bytes(&stack->tags.items[i], &tags->tags[list.ids[i]], sizeof(struct ht_tag));
        stack->tags.items[i].marker[HT_TAG_MARKER_BYTES - 1] = '\0';
    }
}

static void read_work(struct ht_remote_stack *stack) {
    struct ht_thread_work own = {0};
    if (stack->work_address)
        ht_peek_bytes(&own, (const void *)stack->work_address, sizeof own);
    union ht_work work =
        ht_work_of(own, tags_of(stack), stack->interpreter.layout, (const void *)stack->interpreter.state);
    stack->submitter = work.submitter;
    copy_tags(stack, work.tags);
}

static void read_frames(void *context) {
    struct ht_remote_stack *stack = context;
    forget_what_is_stale(stack);
    ht_remote_interpreter_read(&stack->interpreter, stack->description.depth + 1);
    read_work(stack);
    stack->calls.count = 0;
    stack->is_truncated = false;
    // Until unwinding has reached an end.
    stack->is_broken = stack->description.native_frames != HT_NATIVE_NEVER && stack->blocking.sp;
    if (stack->is_broken)
        ht_remote_try(unwind, stack);
}

static void list_states(void *interpreter) {
    ht_remote_interpreter_list_states(interpreter);
}

void ht_remote_stack_prepare(struct ht_remote_stack *stack, int tid) {
    if (!stack->interpreter.layout || stack->interpreter.states.count)
        return;
    ht_remote_open(tid);
    ht_remote_try(list_states, &stack->interpreter);
}

bool ht_remote_stack_read(struct ht_remote_stack *stack, int tid, const struct ht_blocking *blocking,
                          uintptr_t work_address) {
    ht_remote_open(tid);
    stack->work_address = work_address;
    stack->blocking = *blocking;
    stack->code.tid = tid;
    stack->code.may_refresh = true;
    return ht_remote_try(read_frames, stack);
}

static uint32_t under(struct ht_interner *interner, uint32_t parent, uint32_t frame) {
    return frame ? ht_interner_node(interner, parent, frame) : parent;
}

// The only futexes that CPython keeps in its runtime's own memory are those of the GIL.
static bool waits_for_gil(const struct ht_remote_stack *stack) {
    const struct ht_process_description *description = &stack->description;
    return stack->interpreter.layout &&
           stack->blocking.futex - description->python_runtime < description->python_runtime_bytes;
}

uint32_t ht_remote_stack_node(struct ht_remote_stack *stack, uint32_t origin, uint32_t submitter) {
    struct ht_interner *interner = stack->code.interner;
    const struct ht_remote_interpreter *python = &stack->interpreter;
    ht_remote_interpreter_accept(&stack->interpreter);
    size_t python_count = ht_min(python->calls.count, (size_t)stack->description.depth);
    uint32_t node = python_count ? submitter : origin;
    ht_vector_each (tag, &stack->tags)
        if (ht_marker_key_length(tag->marker))
            node = ht_interner_node(interner, node, ht_interner_tag_frame(interner, tag->marker));
    if (stack->is_truncated || python_count < python->calls.count)
        node = ht_interner_marker_under(interner, node, "[truncated]");
    const struct ht_remote_frame *calls = stack->calls.items;
    struct ht_merge merge = {python->calls.items, python_count, stack->calls.count};
    for (enum ht_merged next;
         (next = ht_merge_next(&merge, merge.native_left ? calls[merge.native_left - 1].sp : 0));) {
        if (next == HT_MERGED_PYTHON)
            node = under(interner, node, ht_remote_interpreter_frame(python, &merge.python[merge.python_left]));
        if (next == HT_MERGED_NATIVE && merge.native_left + 1 == stack->calls.count && stack->is_broken)
            node = ht_interner_marker_under(interner, node, "[broken stack]");
        if (next == HT_MERGED_NATIVE)
            node = under(interner, node, ht_remote_code_frame(&stack->code, calls[merge.native_left].site));
    }
    return waits_for_gil(stack) ? ht_interner_marker_under(interner, node, HT_GIL_MARKER) : node;
}

struct task_reading {
    struct ht_remote_stack *stack;
    size_t index;
};

static void read_task(void *context) {
    const struct task_reading *reading = context;
    struct ht_remote_stack *stack = reading->stack;
    forget_what_is_stale(stack);
    const void *variables =
        ht_remote_tasks_read(&stack->tasks, &stack->interpreter, reading->index, stack->description.depth);
    const struct ht_tags *tags = tags_of(stack);
    copy_tags(stack,
              (union ht_tag_sets){.python = tags ? ht_tags_in_context(tags, stack->interpreter.layout, variables) : 0});
}

uint32_t ht_remote_stack_of_task(struct ht_remote_stack *stack, int tid, size_t index) {
    ht_remote_open(tid);
    if (!ht_remote_try(read_task, &(struct task_reading){stack, index}) || !stack->interpreter.calls.count)
        return 0;
    stack->blocking = (struct ht_blocking){0};
    stack->calls.count = 0;
    stack->is_truncated = stack->is_broken = false;
    return ht_interner_marker_under(stack->code.interner, ht_remote_stack_node(stack, 0, 0), HT_AWAIT_MARKER);
}
