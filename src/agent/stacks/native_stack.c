#include "agent/stacks/native_stack.h"

#include "agent/core/pages.h"
#include "agent/core/system.h"

// The extent of a coroutine's or a signal handler's stack is unknown, so each of its pages is tested first.
bool ht_stack_window_move(struct ht_stack_window *window, uintptr_t address) {
    if (address % sizeof address || !ht_is_readable(address))
        return false;
    window->low = address & -HT_PAGE_SIZE;
    window->high = window->low + HT_PAGE_SIZE;
    return true;
}

// Returns how many of the first `count` proofs hold before one fails. The loads do not depend on each other, so this
// is several times faster than unwinding.
HT_INLINE size_t count_proven(const struct ht_stack_proof *proofs, size_t count) {
    const struct ht_stack_proof *next = proofs, *end = proofs + count;
    while (next + 4 <= end &&
           !(ht_proof_doubt(next) | ht_proof_doubt(next + 1) | ht_proof_doubt(next + 2) | ht_proof_doubt(next + 3)))
        next += 4;
    while (next < end && !ht_proof_doubt(next))
        next++;
    return (size_t)(next - proofs);
}

// Whether the caller at `registers` is one of the `*standing` outermost calls of the last stack, which it narrows down.
HT_INLINE bool still_stands(const struct ht_native_stack *stack, size_t *standing, struct ht_registers registers) {
    while (*standing && stack->calls[*standing - 1].registers.sp < registers.sp)
        --*standing;
    if (!*standing)
        return false;
    const struct ht_native_call *call = &stack->calls[*standing - 1];
    if (call->registers.sp != registers.sp || call->registers.pc != registers.pc ||
        (call->fp_matters && call->registers.fp != registers.fp))
        return false;
    size_t proven = count_proven(stack->proofs, call->proof_count);
    if (proven == call->proof_count)
        return true;
    while (stack->calls[*standing - 1].proof_count > proven)
        --*standing;
    return false;
}

// Notes the words that the step from `call` to its caller read. Returns false for a step that cannot be proven.
HT_INLINE bool add_proofs(struct ht_stack_proof *proofs, struct ht_native_call *call,
                          const struct ht_native_call *caller) {
    const uintptr_t word = sizeof(uintptr_t);
    const union ht_rule rule = call->site.rule;
    const struct ht_registers *outer = &caller->registers;
    uint32_t count = caller->proof_count;
    proofs[count++] = (struct ht_stack_proof){outer->sp - word, outer->pc};
    if (ht_unlikely(rule.kind == HT_RULE_REALIGNED)) {
        proofs[count++] = (struct ht_stack_proof){call->registers.fp - rule.cfa_words * word, outer->sp};
        proofs[count++] = (struct ht_stack_proof){call->registers.fp, outer->fp};
    } else if (caller->fp_matters && rule.fp_words) {
        proofs[count++] = (struct ht_stack_proof){outer->sp - rule.fp_words * word, outer->fp};
    }
    call->proof_count = count;
    call->fp_matters = rule.kind != HT_RULE_FROM_SP || (caller->fp_matters && !rule.fp_words);
    return rule.kind != HT_RULE_SIGNAL;
}

// Puts the fresh calls after the first `kept`. Returns whether all of them can be proven later.
HT_INLINE bool adopt(struct ht_native_stack *stack, size_t kept, size_t fresh_count, bool is_truncated) {
    struct ht_path *path = &stack->path;
    size_t count = kept + fresh_count;
    uint64_t hash = ht_path_hash_at(path, kept);
    bool is_provable = true;
    for (size_t at = kept; at < count; at++) {
        struct ht_native_call *call = &stack->calls[at];
        const struct ht_native_call *fresh = &stack->fresh[count - 1 - at];
        *call = (struct ht_native_call){fresh->registers, fresh->site};
        if (ht_likely(at))
            is_provable &= add_proofs(stack->proofs, call, call - 1);
        hash = ht_path_step_set(&path->steps[at], hash, call->site.frame);
    }
    ht_path_change(path, kept, count, is_truncated);
    return is_provable;
}

void ht_native_stack_update(struct ht_native_stack *stack, struct ht_thread *thread, const void *hook_frame) {
    struct ht_registers registers = ht_registers_of_caller(hook_frame);
    uint64_t generation = ht_modules_generation();
    bool is_own = registers.sp - thread->stack_low < thread->stack_top - thread->stack_low ||
                  ht_thread_owns_stack_at(thread, registers.sp);
    const struct ht_stack_window own = {registers.sp, is_own ? thread->stack_top : registers.sp};
    struct ht_stack_window window = own;

    bool may_stand = is_own && stack->standing_for == thread->serial && stack->generation == generation;
    size_t standing = may_stand ? stack->path.count : 0, count = 0, depth = ht_settings.depth;
    bool stands = false, goes_on = true;
    while (goes_on && count < depth) {
        stands = still_stands(stack, &standing, registers) && standing + count <= depth;
        if (stands)
            break;
        union ht_code_site site = ht_code_site(generation, registers);
        stack->fresh[count].registers = registers;
        stack->fresh[count++].site = site;
        goes_on = ht_unwind_step(&registers, site.rule, &window);
    }

    bool is_truncated = goes_on && !stands;
    bool is_provable = adopt(stack, stands ? standing : 0, count, is_truncated);
    bool stayed_on_own_stack = is_own && window.high == own.high && window.low == own.low;
    stack->standing_for = is_provable && stayed_on_own_stack && !is_truncated ? thread->serial : 0;
    stack->generation = generation;
}

// Only so many walkers get a table of known stacks, which bounds the memory.
enum { BUSY_AFTER_UNWINDINGS = 2000, MOST_BUSY_WALKERS = 16 };

static unsigned busy_walkers;

void ht_native_stacks_start(void) {
    busy_walkers = 0;
}

static HT_NOINLINE uint64_t learn(struct ht_native_stack *stack, struct ht_thread *thread, const void *hook_frame) {
    ht_native_stack_update(stack, thread, hook_frame);
    uint64_t hash = ht_path_hash(&stack->path);
    if (thread->holds_walker && ++stack->unwindings == BUSY_AFTER_UNWINDINGS &&
        ht_add(busy_walkers, 1) <= MOST_BUSY_WALKERS)
        stack->known = ht_pages_take(sizeof *stack->known);
    if (!stack->known || !stack->standing_for || !thread->holds_walker)
        return hash;
    if (stack->known_for != thread->serial || stack->known_generation != stack->generation)
        ht_known_stacks_clear(stack->known);
    stack->known_for = thread->serial;
    stack->known_generation = stack->generation;
    const struct ht_native_call *call = &stack->calls[stack->path.count - 1];
    ht_known_stacks_add(stack->known, ht_registers_of_caller(hook_frame), call->fp_matters, stack->proofs,
                        call->proof_count, hash);
    return hash;
}

uint64_t ht_native_stack_hash(struct ht_native_stack *stack, struct ht_thread *thread, const void *hook_frame) {
    const struct ht_known_stack *known = NULL;
    if (ht_likely(stack->known_for == thread->serial && stack->known_generation == ht_modules_generation()))
        known = ht_known_stacks_find(stack->known, ht_registers_of_caller(hook_frame));
    return ht_likely(known) ? known->hash : learn(stack, thread, hook_frame);
}
