#include "agent/stacks/python_jit.h"

#include "agent/core/probe.h"
#include "agent/core/state.h"
#include "agent/loader/objects.h"
#include "agent/stacks/modules.h"
#include "agent/stacks/python.h"
#include "arch/calls.h"
#include "stack/unwind.h"

enum {
    WORD = sizeof(uintptr_t),
    FIRST_MINOR = 13,
    MOST_TRACE_WORDS = 48,        // On the stack, with the shim that enters the trace.
    MOST_BYTES_TO_ANCHOR = 16384, // From a trace's stack pointer.
    MOST_ENTRY_CALLS = 3,         // The evaluator, a handler of its tail-calling form, and a shim.
    MOST_INSTRUCTION_BYTES = 1024 // Of the machine code for one of Python's instructions.
};

HT_HOT bool ht_python_jit_is_on;

// A process that is attached to may have compiled all its traces already.
void ht_python_jit_start(void) {
    const char *setting = ht_environment_value("PYTHON_JIT");
    if (setting && *setting == '1')
        ht_store(ht_python_jit_is_on, true);
}

void ht_python_jit_note_new_code(uintptr_t caller) {
    const struct ht_python_layout *layout = ht_python_current_layout();
    if (!layout || layout->minor < FIRST_MINOR || !ht_object_holds(&ht_python.object, caller))
        return;
    ht_store(ht_python_jit_is_on, true);
    ht_cache_drop_all(&ht_objects.sites); // The trace may lie where another did.
}

static enum ht_call_kind call_before(uintptr_t return_address) {
    const uint8_t *code = (const uint8_t *)(return_address - HT_LONGEST_CALL);
    bool is_code = ht_object_holds(&ht_python.object, return_address) &&
                   ht_cfi_function_start(ht_object_unwind_tables(&ht_python.object), (uintptr_t)code);
    return is_code ? ht_call_before(code, &(int32_t){0}) : HT_NO_CALL;
}

// Whether `rule` leads from the trace through at most `calls` of the interpreter's to the frame that holds the anchor.
static bool reaches_evaluator(struct ht_registers registers, union ht_rule rule, uintptr_t anchor, unsigned calls) {
    struct ht_stack_window window = {registers.sp, anchor};
    if (!ht_unwind_step(&registers, rule, &window) || registers.sp > anchor || !call_before(registers.pc))
        return false;
    for (const uint8_t *tables = ht_object_unwind_tables(&ht_python.object); calls; calls--) {
        if (!ht_unwind_step(&registers, ht_cfi_rule(tables, registers.pc - 1), &window) || !call_before(registers.pc))
            return false;
        if (registers.sp > anchor)
            return true;
    }
    return false;
}

// The evaluator's frame pointer is still in its register, or has been saved anywhere in the trace's `cfa_words`.
static bool find_rule_of_size(struct ht_registers registers, uintptr_t anchor, unsigned cfa_words, unsigned calls,
                              union ht_rule *rule) {
    for (unsigned fp_words = 0; fp_words <= cfa_words; fp_words += fp_words ? 1 : 2) {
        *rule = ht_rule_near(cfa_words, 1, fp_words);
        rule->kind = HT_RULE_FROM_SP;
        if (reaches_evaluator(registers, *rule, anchor, calls))
            return true;
    }
    return false;
}

// Without a table or a frame pointer, the return address has to be sought on the stack. Words that earlier calls have
// left there may lead to the evaluator too, but in more steps.
static bool find_rule(struct ht_registers registers, uintptr_t anchor, const uint8_t *description,
                      union ht_rule *rule) {
    *rule = ht_cfi_rule_by(description, registers.pc - 1);
    if (reaches_evaluator(registers, *rule, anchor, MOST_ENTRY_CALLS))
        return true;
    size_t most_words = description ? 0 : ht_min((anchor - registers.sp) / WORD, (size_t)MOST_TRACE_WORDS);
    for (unsigned calls = 1; calls < MOST_ENTRY_CALLS; calls++)
        for (unsigned words = 1; words <= most_words; words++)
            if (call_before(ht_return_address(ht_stack_word(registers.sp + (words - 1) * sizeof anchor))) ==
                    HT_INDIRECT_CALL &&
                find_rule_of_size(registers, anchor, words, calls, rule))
                return true;
    return false;
}

// An instruction that sets the pointer goes on to make a call, so the first call after the store is that instruction's.
// Bytes that only look like a call cost a line, and never give a wrong one.
static bool follows_store(uintptr_t return_address, const struct ht_python_layout *layout, const void *frame) {
    struct ht_probe probe = {0};
    const uint8_t *own_call = (const uint8_t *)return_address, *constant;
    for (const uint8_t *end = own_call - HT_SHORTEST_CALL; end > own_call - MOST_INSTRUCTION_BYTES;
         end -= HT_INSTRUCTION_ALIGNMENT) {
        if (!ht_probe_reads(&probe, end - HT_LONGEST_CONSTANT_STORE, HT_LONGEST_CONSTANT_STORE))
            return false;
        if (ht_stores_constant(end, (uint8_t)layout->frame_position, &constant))
            return ht_probe_reads(&probe, constant, WORD) &&
                   memcmp(constant, (const char *)frame + layout->frame_position, WORD) == 0;
        int32_t distance;
        enum ht_call_kind call = ht_call_before(end - HT_LONGEST_CALL, &distance);
        if (call == HT_INDIRECT_CALL || (call && ht_object_holds(&ht_python.object, (uintptr_t)(end + distance))))
            return false;
    }
    return false;
}

// A call that may run anything has had the pointer set, whatever calls came in between.
static bool calls_any_object(uintptr_t return_address) {
    struct ht_probe probe = {0};
    const uint8_t *end = (const uint8_t *)return_address;
    const uint8_t *slot = ht_probe_reads(&probe, end - HT_LONGEST_CALL, HT_LONGEST_CALL) ? ht_slot_of_call(end) : NULL;
    const void *general_call = ht_address_in(ht_python.object.map, "PyObject_Vectorcall");
    return slot && ht_probe_reads(&probe, slot, WORD) && memcmp(slot, &general_call, WORD) == 0;
}

bool ht_python_jit_find_trace(const struct ht_python_layout *layout, const struct ht_python_call *call,
                              struct ht_registers registers, bool is_interrupted, struct ht_trace *trace) {
    if (!ht_load(ht_python_jit_is_on) || layout->minor < FIRST_MINOR ||
        call->anchor - registers.sp > MOST_BYTES_TO_ANCHOR ||
        !find_rule(registers, call->anchor, trace->description, &trace->rule))
        return false;
    trace->keeps_line =
        !is_interrupted && (follows_store(registers.pc, layout, call->frame) || calls_any_object(registers.pc));
    return true;
}

// The innermost frame of the nearest evaluator above `sp`. An evaluator's shim frame lies on its stack.
static struct ht_python_call call_above(const struct ht_python_layout *layout, const void *state, uintptr_t sp) {
    const void *innermost = NULL;
    for (const void *frame = ht_python_cursor(layout, state).frame; frame;
         frame = ht_python_pointer(frame, layout->frame_previous)) {
        if (ht_python_field(uint8_t, frame, layout->frame_owner) < HT_PYTHON_FIRST_SHIM_OWNER)
            innermost = innermost ? innermost : frame;
        else if (innermost && (uintptr_t)frame > sp)
            return (struct ht_python_call){.frame = innermost, .anchor = (uintptr_t)frame};
        else
            innermost = NULL;
    }
    return (struct ht_python_call){0};
}

bool ht_python_jit_find_own_trace(struct ht_registers registers, struct ht_trace *trace) {
    struct ht_thread *thread = ht_tls.thread;
    if (!thread || !ht_load(ht_python_jit_is_on))
        return false;
    const struct ht_python_layout *layout = ht_python_begin_reading(thread);
    const void *state = layout && layout->minor >= FIRST_MINOR ? ht_python.thread_state() : NULL;
    struct ht_python_call call = state ? call_above(layout, state, registers.sp) : (struct ht_python_call){0};
    bool is_trace = call.frame && ht_python_jit_find_trace(layout, &call, registers, false, trace);
    ht_python_end_reading(thread);
    return is_trace;
}
