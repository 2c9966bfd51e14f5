// A signal handler may interrupt a hook and leave by siglongjmp, as timeouts do. The hook then never ends, so the jump
// ends it: otherwise the thread would stay guarded, and none of its later calls would be counted.
//
// The hooks here are trampolines, since sigsetjmp returns twice into its caller's own frame.
#include "agent/core/lock.h"
#include "agent/count/events.h"
#include "agent/loader/next.h"
#include "agent/loader/objects.h"
#include "agent/stacks/python.h"
#include "agent/stacks/walker.h"
#include "agent/threads/gate.h"
#include "arch/trampolines.h"
#include "stack/unwind.h"

#define HOOK_COUNT 5

// In the order of ht_next.jumps.
enum { SIGSETJMP };

enum landing { WITHIN_HOOK, OUTSIDE_HOOK, UNKNOWN_LANDING };

// Follows the stack from a guarded thread's call of longjmp. A handler may also jump within itself, and then returns to
// the hook. Where handlers are nested, a jump may leave one hook and land above another.
static enum landing find_landing(struct ht_registers registers, uintptr_t target_sp) {
    enum { MOST_FRAMES = 4096 };
    struct ht_stack_window window = {registers.sp, registers.sp};
    bool has_left_trampoline = false, leaves_hook = false, has_landed = false, lands_in_handler = false, goes_on = true;
    for (size_t count = 0; goes_on && count < MOST_FRAMES; count++) {
        struct ht_object object;
        bool is_known = ht_object_at(registers.pc - 1, &object), is_own = is_known && ht_object_is_own(&object);
        if (is_own && lands_in_handler)
            return WITHIN_HOOK;
        leaves_hook |= is_own && has_left_trampoline && !has_landed;
        has_left_trampoline |= !is_own;

        union ht_rule rule =
            is_known ? ht_module_rule(ht_object_unwind_tables(&object), registers.pc - 1) : HT_RULE_FRAME_POINTER;
        uintptr_t sp = registers.sp;
        goes_on = ht_unwind_step(&registers, rule, &window);
        if (rule.kind == HT_RULE_SIGNAL)
            lands_in_handler = has_landed;
        else
            has_landed |= target_sp == sp || (target_sp > sp && target_sp < registers.sp);
        if (has_landed && !leaves_hook)
            return WITHIN_HOOK;
    }
    return leaves_hook ? OUTSIDE_HOOK : UNKNOWN_LANDING;
}

// The one block that the hook was counting may be missed, in whole or in part.
static void end_hook(void) {
    struct ht_thread *thread = ht_tls.thread;
    if (ht_is_inside()) {
        ht_events_recover();
        ht_walker_recover(thread);
        ht_python_end_reading(thread);
        ht_leave();
    }
    ht_set_guard(false);
}

static HT_COLD void before_guarded_jump(const struct __jmp_buf_tag *target, const void *hook_frame) {
    enum landing landing = find_landing(ht_registers_of_caller(hook_frame), ht_jump_stack_pointer(target));
    if (landing == WITHIN_HOOK)
        return;
    ht_locks_hold_back_signals();
    if (landing == OUTSIDE_HOOK && !ht_holds_locks())
        end_hook();
    else if (ht_agent.has_tables) // What a lock guards may be half changed.
        ht_agent_abandon(HT_NOTE_STUCK_LOCK);
}

__attribute__((used)) static uintptr_t on_jump_call(uint32_t index, const uintptr_t *arguments) {
    ht_next_require();
    // Whoever saves the signal mask means to jump out of a handler.
    if (index == SIGSETJMP && (int)arguments[1])
        ht_locks_hold_back_signals();
    else if (index != SIGSETJMP && ht_unlikely(ht_tls.is_guarded) && !ht_load(ht_agent.is_abandoned))
        before_guarded_jump((const struct __jmp_buf_tag *)arguments[0], HT_CALLER());
    return (uintptr_t)ht_next.jumps[index];
}

HT_DEFINE_TRAMPOLINES(ht_jump_trampolines, HOOK_COUNT, on_jump_call);

#define EXPORT_TRAMPOLINE(name, index)                                                                                 \
    __asm__(".globl " #name "\n .type " #name ", @function\n .set " #name ", ht_jump_trampolines + 16 * " #index)

_Static_assert(HT_TRAMPOLINE_BYTES == 16 && HOOK_COUNT == HT_COUNT(ht_next.jumps), "as EXPORT_TRAMPOLINE assumes");

EXPORT_TRAMPOLINE(__sigsetjmp, 0);
EXPORT_TRAMPOLINE(siglongjmp, 1);
EXPORT_TRAMPOLINE(longjmp, 2);
EXPORT_TRAMPOLINE(_longjmp, 3);
EXPORT_TRAMPOLINE(__longjmp_chk, 4);
