#include "agent/stacks/native_stack.h"

#include "agent/core/pages.h"
#include "agent/core/system.h"

// The extent of a coroutine's or a signal handler's stack is unknown, so each of its pages is tested first.
bool ht_stack_window_move(struct ht_stack_window *window, uintptr_t address) {
    if (address % sizeof address || !ht_is_readable(address))
        return false;
    window->low = address & -(uintptr_t)HT_LEAST_PAGE_BYTES;
    window->high = window->low + HT_LEAST_PAGE_BYTES;
    return true;
}

// Returns how many of the first `count` checks pass before one fails. The loads do not depend on each other, so this
// is several times faster than unwinding.
HT_INLINE size_t count_passing(const struct ht_stack_check *checks, size_t count) {
    const struct ht_stack_check *next = checks, *end = checks + count;
    while (next + 4 <= end && !(ht_check_mismatch(next) | ht_check_mismatch(next + 1) | ht_check_mismatch(next + 2) |
                                ht_check_mismatch(next + 3)))
        next += 4;
    while (next < end && !ht_check_mismatch(next))
        next++;
    return (size_t)(next - checks);
}

// Whether the caller at `registers` is one of the `*common` outermost calls of the last stack, which it narrows down.
HT_INLINE bool joins_last_stack(const struct ht_native_stack *stack, size_t *common, struct ht_registers registers) {
    while (*common && stack->calls[*common - 1].registers.sp < registers.sp)
        --*common;
    if (!*common)
        return false;
    const struct ht_native_call *call = &stack->calls[*common - 1];
    if (call->registers.sp != registers.sp || call->registers.pc != registers.pc ||
        (call->fp_matters && call->registers.fp != registers.fp))
        return false;
    size_t passing = count_passing(stack->checks, call->check_count);
    if (passing == call->check_count)
        return true;
    while (stack->calls[*common - 1].check_count > passing)
        --*common;
    return false;
}

// Notes the words that the step from `call` to its caller read. Returns false for a step that cannot be checked.
HT_INLINE bool add_checks(struct ht_stack_check *checks, struct ht_native_call *call,
                          const struct ht_native_call *caller) {
    const uintptr_t word = sizeof(uintptr_t);
    const union ht_rule rule = call->site.rule;
    const struct ht_registers *outer = &caller->registers;
    uint32_t count = caller->check_count;
    if (ht_unlikely(rule.kind == HT_RULE_SIGNAL || rule.kind == HT_RULE_LEAF)) {
        call->check_count = count;
        return false;
    }
    uintptr_t return_slot = ht_rule_return_slot(rule, outer->sp);
    checks[count++] = (struct ht_stack_check){return_slot, ht_stack_word(return_slot)};
    if (ht_unlikely(rule.kind == HT_RULE_REALIGNED)) {
        checks[count++] = (struct ht_stack_check){call->registers.fp - rule.cfa_words * word, outer->sp};
        checks[count++] = (struct ht_stack_check){call->registers.fp, outer->fp};
    } else if (caller->fp_matters && rule.fp_words) {
        checks[count++] = (struct ht_stack_check){ht_rule_fp_slot(rule, outer->sp), outer->fp};
    }
    call->check_count = count;
    call->fp_matters = rule.kind != HT_RULE_FROM_SP || (caller->fp_matters && !rule.fp_words);
    return true;
}

// Puts the fresh calls after the first `kept`. Returns whether all of them can be checked later.
HT_INLINE bool adopt(struct ht_native_stack *stack, size_t kept, size_t fresh_count, bool is_truncated) {
    struct ht_path *path = &stack->path;
    size_t count = kept + fresh_count;
    uint64_t hash = ht_path_hash_at(path, kept);
    bool is_checkable = true;
    for (size_t at = kept; at < count; at++) {
        struct ht_native_call *call = &stack->calls[at];
        const struct ht_native_call *fresh = &stack->fresh[count - 1 - at];
        *call = (struct ht_native_call){fresh->registers, fresh->site};
        if (ht_likely(at))
            is_checkable &= add_checks(stack->checks, call, call - 1);
        hash = ht_path_entry_set(&path->entries[at], hash, call->site.frame);
    }
    ht_path_change(path, kept, count, is_truncated);
    return is_checkable;
}

void ht_native_stack_update(struct ht_native_stack *stack, struct ht_thread *thread, const void *hook_frame) {
    struct ht_registers registers = ht_registers_of_caller(hook_frame);
    uint64_t generation = ht_modules_generation();
    bool is_own = registers.sp - thread->stack_low < thread->stack_top - thread->stack_low ||
                  ht_thread_owns_stack_at(thread, registers.sp);
    const struct ht_stack_window own = {registers.sp, is_own ? thread->stack_top : registers.sp};
    struct ht_stack_window window = own;

    bool may_share = is_own && stack->valid_for == thread->serial && stack->generation == generation;
    size_t common = may_share ? stack->path.count : 0, count = 0, depth = ht_settings.depth;
    bool has_joined = false, goes_on = true;
    while (goes_on && count < depth) {
        has_joined = joins_last_stack(stack, &common, registers) && common + count <= depth;
        if (has_joined)
            break;
        union ht_code_site site = ht_code_site(generation, registers);
        stack->fresh[count].registers = registers;
        stack->fresh[count++].site = site;
        goes_on = ht_unwind_step(&registers, site.rule, &window);
    }

    bool is_truncated = goes_on && !has_joined;
    bool is_checkable = adopt(stack, has_joined ? common : 0, count, is_truncated);
    bool stayed_on_own_stack = is_own && window.high == own.high && window.low == own.low;
    stack->valid_for = is_checkable && stayed_on_own_stack && !is_truncated ? thread->serial : 0;
    stack->generation = generation;
}

// Only so many walkers get a table of known stacks, which bounds the memory.
enum { HOT_AFTER_UNWINDINGS = 2000, MOST_HOT_WALKERS = 16 };

static unsigned hot_walkers;

void ht_native_stacks_start(void) {
    hot_walkers = 0;
}

static HT_NOINLINE uint64_t learn(struct ht_native_stack *stack, struct ht_thread *thread, const void *hook_frame) {
    ht_native_stack_update(stack, thread, hook_frame);
    uint64_t hash = ht_path_hash(&stack->path);
    if (thread->holds_walker && ++stack->unwindings == HOT_AFTER_UNWINDINGS &&
        ht_add(hot_walkers, 1) <= MOST_HOT_WALKERS)
        stack->known = ht_pages_take(sizeof *stack->known);
    if (!stack->known || !stack->valid_for || !thread->holds_walker)
        return hash;
    if (stack->known_for != thread->serial || stack->known_generation != stack->generation)
        ht_known_stacks_clear(stack->known);
    stack->known_for = thread->serial;
    stack->known_generation = stack->generation;
    const struct ht_native_call *call = &stack->calls[stack->path.count - 1];
    ht_known_stacks_add(stack->known, ht_registers_of_caller(hook_frame), call->fp_matters, stack->checks,
                        call->check_count, hash);
    return hash;
}

uint64_t ht_native_stack_hash(struct ht_native_stack *stack, struct ht_thread *thread, const void *hook_frame,
                              bool *is_updated) {
    const struct ht_known_stack *known = NULL;
    if (ht_likely(stack->known_for == thread->serial && stack->known_generation == ht_modules_generation()))
        known = ht_known_stacks_find(stack->known, ht_registers_of_caller(hook_frame));
    *is_updated = !known;
    return ht_likely(known) ? known->hash : learn(stack, thread, hook_frame);
}
