#include "recorder/waits/stack.h"

#include "ledger/handshake.h"
#include "recorder/remote/memory.h"
#include "stack/merge.h"
#include "stack/unwind.h"

void ht_remote_stack_deinit(struct ht_remote_stack *stack) {
    ht_remote_code_forget(&stack->code);
    ht_remote_interpreter_deinit(&stack->interpreter);
    ht_vector_free(&stack->calls);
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
    *generation = ht_peek(uint64_t, address);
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

static void read_frames(void *context) {
    struct ht_remote_stack *stack = context;
    forget_what_is_stale(stack);
    ht_remote_interpreter_read(&stack->interpreter, stack->description.depth + 1);
    stack->calls.count = 0;
    stack->is_truncated = false;
    stack->is_broken = stack->description.native_frames != HT_NATIVE_NEVER; // Until unwinding has reached an end.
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

bool ht_remote_stack_read(struct ht_remote_stack *stack, int tid, const struct ht_blocking *blocking) {
    ht_remote_open(tid);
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

uint32_t ht_remote_stack_node(struct ht_remote_stack *stack, uint32_t origin) {
    struct ht_interner *interner = stack->code.interner;
    const struct ht_remote_interpreter *python = &stack->interpreter;
    ht_remote_interpreter_accept(&stack->interpreter);
    size_t python_count = ht_min(python->calls.count, (size_t)stack->description.depth);
    uint32_t node = python_count ? 0 : origin;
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
    return waits_for_gil(stack) ? ht_interner_marker_under(interner, node, "[waiting for the GIL]") : node;
}
