// Unwinds from any instruction.
#include "agent/loader/objects.h"
#include "agent/loader/registered_code.h"
#include "agent/stacks/modules.h"
#include "agent/stacks/python.h"
#include "agent/stacks/python_jit.h"
#include "agent/time/sample.h"
#include "arch/calls.h"
#include "ledger/frames.h"
#include "stack/unwind.h"

// Bits that keep the cache's kinds of key apart. No address has either bit.
#define MODULE_KEY ((uint64_t)1 << 63)
#define SITE_KEY ((uint64_t)1 << 62)

#define UNUSUAL ((union ht_rule){.kind = HT_RULE_UNUSUAL})

struct unwinder {
    struct ht_time_sample *sample;
    struct ht_registers registers;
    uintptr_t context;  // Of the last signal frame that was passed. It has all the registers
    size_t interrupted; // of the call with this index.
    struct ht_stack_window window;
};

// Whether the call that was found last was interrupted, and may be at any instruction.
static bool is_interrupted(const struct unwinder *unwinder) {
    return unwinder->interrupted + 1 == unwinder->sample->native_count;
}

static uint32_t frame_in(struct ht_time_sample *sample, const struct ht_object *object, uintptr_t address,
                         uint64_t generation) {
    if (ht_object_is_own(object))
        return 0;
    uint64_t key = MODULE_KEY | (uintptr_t)object->map->l_ld, texts;
    if (!ht_cache_get(&ht_time_cache, generation, key, &texts)) {
        if (HT_IS_OWN_LIBRARY)
            ht_python_consider(object->map);
        size_t length;
        const void *build_id = ht_object_build_id(object, &length);
        uint32_t name = build_id ? ht_time_text_copy(&sample->text, build_id, length) : 0;
        const char *path = ht_object_path(object, sample->maps_line, sizeof sample->maps_line);
        texts = (uint64_t)ht_time_text_copy(&sample->text, path, strlen(path)) << 32 | name;
        if (!ht_object_is_transient(object))
            ht_cache_put(&ht_time_cache, generation, key, texts);
    }
    return ht_time_frame((struct ht_ledger_frame){HT_FRAME_NATIVE, (uint32_t)texts, (uint32_t)(texts >> 32),
                                                  (uint32_t)(address - object->map->l_addr)});
}

// Returns false for code in no module. The rule is HT_RULE_UNUSUAL too where it would be a guess.
static bool find_site(struct ht_time_sample *sample, uintptr_t address, uint64_t generation, union ht_code_site *site) {
    if (address < HT_USER_ADDRESS_LIMIT && ht_cache_get(&ht_time_cache, generation, address | SITE_KEY, &site->word))
        return true;
    struct ht_object object;
    if (!ht_object_at(address, &object))
        return false;
    const uint8_t *tables = ht_object_unwind_tables(&object);
    site->frame = frame_in(sample, &object, address, generation);
    site->rule = ht_module_rule(tables, address);
    if (site->rule.kind == HT_RULE_FROM_FP && !ht_cfi_function_start(tables, address))
        site->rule = UNUSUAL;
    if (!ht_object_is_transient(&object))
        ht_cache_put(&ht_time_cache, generation, address | SITE_KEY, site->word);
    return true;
}

// Only a known compiler's code is cached, since nothing tells when other code goes.
static union ht_code_site generated_site(struct ht_time_sample *sample, uintptr_t address, uint64_t generation,
                                         struct ht_registered_function function) {
    size_t length = 0;
    const char *symbol = ht_debugger_object_symbol(function.object, address, &length);
    uint32_t name = symbol ? ht_time_text_copy(&sample->text, symbol, length) : 0;
    union ht_code_site site = {.frame = ht_time_frame(ht_generated_frame(name, address)),
                               .rule = function.description ? ht_cfi_rule_by(function.description, address) : UNUSUAL};
    if (function.description || symbol)
        ht_cache_put(&ht_time_cache, generation, address | SITE_KEY, site.word);
    return site;
}

uint32_t ht_time_native_frame(struct ht_time_sample *sample, uintptr_t address) {
    union ht_code_site site;
    return find_site(sample, address, ht_modules_generation(), &site) ? site.frame
                                                                      : ht_time_frame(ht_generated_frame(0, address));
}

static bool find_state(uintptr_t address, struct ht_cfi_state *state) {
    struct ht_object object;
    return ht_cfi_state(ht_object_at(address, &object) ? ht_cfi_description(ht_object_unwind_tables(&object), address)
                                                       : ht_registered_function_at(address).description,
                        address, state);
}

// So few frames need this register that it is not followed from step to step. The nearest callee to save it has it.
static uintptr_t base_pointer_address(const struct unwinder *unwinder) {
    const struct ht_sampled_call *calls = unwinder->sample->native;
    struct ht_cfi_state state;
    for (size_t at = unwinder->sample->native_count - 1; at > unwinder->interrupted; at--)
        if (find_state(calls[at - 1].address, &state) && state.base_offset)
            return calls[at].sp + (uintptr_t)state.base_offset;
    return unwinder->context + ht_signal_frame_register(HT_DWARF_BASE_POINTER);
}

static bool read_register(struct unwinder *unwinder, unsigned number, uintptr_t *value) {
    if (number == HT_DWARF_STACK_POINTER || number == HT_DWARF_FRAME_POINTER) {
        *value = number == HT_DWARF_STACK_POINTER ? unwinder->registers.sp : unwinder->registers.fp;
        return true;
    }
    if (number == HT_DWARF_BASE_POINTER)
        return ht_stack_read(&unwinder->window, base_pointer_address(unwinder), value);
    size_t offset = ht_signal_frame_register(number);
    return is_interrupted(unwinder) && offset && ht_stack_read(&unwinder->window, unwinder->context + offset, value);
}

static bool step_by_state(struct unwinder *unwinder, const struct ht_cfi_state *state) {
    struct ht_stack_window *window = &unwinder->window;
    struct ht_registers caller = unwinder->registers;
    if (!read_register(unwinder, state->cfa_register, &caller.sp))
        return false;
    caller.sp += (uintptr_t)state->cfa_offset;
    if (state->is_cfa_indirect && !ht_stack_read(window, caller.sp, &caller.sp))
        return false;
    caller.sp += state->is_cfa_indirect ? state->cfa_addend : 0;
    bool has_pc = state->return_offset ? ht_stack_read(window, caller.sp + (uintptr_t)state->return_offset, &caller.pc)
                                       : read_register(unwinder, state->return_register, &caller.pc);
    if (!has_pc || (state->fp_offset && !ht_stack_read(window, caller.sp + (uintptr_t)state->fp_offset, &caller.fp)))
        return false;
    unwinder->registers = caller;
    ht_return_to(&unwinder->registers, caller.pc, caller.sp);
    return true;
}

static bool is_return_address(struct unwinder *unwinder, uintptr_t address) {
    struct ht_object object;
    const uint8_t *code = (const uint8_t *)(address - HT_LONGEST_CALL);
    return ht_object_at(address, &object) && ht_probe_reads(&unwinder->sample->probe, code, HT_LONGEST_CALL) &&
           ht_call_before(code, &(int32_t){0}) != HT_NO_CALL;
}

// A link register outlasts its use. It then leads into the interrupted code itself, which has no tables, or to where
// the frame pointer does.
static bool is_stale_link(struct unwinder *unwinder, uintptr_t address) {
    struct ht_registers by_frame = unwinder->registers;
    return !find_state(address - 1, &(struct ht_cfi_state){0}) ||
           (ht_unwind_step(&by_frame, HT_RULE_FRAME_POINTER, &unwinder->window) && by_frame.pc == address);
}

// Code without tables has to keep a frame pointer, unless it has been interrupted where it has no frame.
static union ht_rule guess_rule(struct unwinder *unwinder) {
    static const union ht_rule frameless[] = HT_FRAMELESS_RULES;
    const struct ht_registers *registers = &unwinder->registers;
    const uint8_t *code = (const uint8_t *)(registers->pc - is_interrupted(unwinder));
    if (ht_probe_reads(&unwinder->sample->probe, code, HT_SIGNAL_RETURN_BYTES) && ht_is_signal_return(code))
        return (union ht_rule){.kind = HT_RULE_SIGNAL};
    for (size_t i = 0; is_interrupted(unwinder) && ht_may_be_frameless(registers) && i < HT_COUNT(frameless); i++) {
        struct ht_registers caller = *registers;
        if (ht_unwind_step(&caller, frameless[i], &unwinder->window) && is_return_address(unwinder, caller.pc) &&
            (frameless[i].kind != HT_RULE_LEAF || !is_stale_link(unwinder, caller.pc)))
            return frameless[i];
    }
    return registers->fp ? HT_RULE_FRAME_POINTER : (union ht_rule){.kind = HT_RULE_OUTERMOST};
}

// Moves on to the caller. Returns false if there is none, having noted whether there should have been.
static bool step(struct unwinder *unwinder, union ht_rule rule) {
    uintptr_t address = unwinder->registers.pc - 1, sp = unwinder->registers.sp;
    struct ht_cfi_state state;
    bool has_state = rule.kind == HT_RULE_UNUSUAL && find_state(address, &state);
    if (rule.kind == HT_RULE_UNUSUAL && !has_state)
        rule = guess_rule(unwinder);
    bool has_caller = has_state ? step_by_state(unwinder, &state) && unwinder->registers.pc
                                : ht_unwind_step(&unwinder->registers, rule, &unwinder->window);
    if (rule.kind == HT_RULE_SIGNAL) {
        unwinder->context = sp;
        unwinder->interrupted = unwinder->sample->native_count;
    }
    unwinder->sample->is_native_broken = !has_caller && rule.kind != HT_RULE_OUTERMOST && unwinder->registers.pc;
    return has_caller;
}

// For the call that is about to be added.
static bool find_trace(const struct unwinder *unwinder, struct ht_trace *trace) {
    const struct ht_time_sample *sample = unwinder->sample;
    for (const struct ht_python_call *call = sample->python; call < sample->python + sample->python_count; call++)
        if (call->anchor > unwinder->registers.sp)
            return ht_python_jit_find_trace(sample->layout, call, unwinder->registers,
                                            unwinder->interrupted == sample->native_count, trace);
    return false;
}

// Adds the call at the registers to the sample, and returns its rule.
static union ht_rule add_call(struct unwinder *unwinder) {
    struct ht_time_sample *sample = unwinder->sample;
    struct ht_sampled_call call = {unwinder->registers.pc - 1, unwinder->registers.sp};
    uint64_t generation = ht_modules_generation();
    union ht_code_site site;
    if (!find_site(sample, call.address, generation, &site)) {
        struct ht_registered_function function = ht_registered_function_at(call.address);
        struct ht_trace trace = {function.description};
        call.is_trace = find_trace(unwinder, &trace);
        site = call.is_trace ? (union ht_code_site){.frame = trace.keeps_line ? 0 : ht_time_markers.python_jit,
                                                    .rule = trace.rule}
                             : generated_site(sample, call.address, generation, function);
    }
    call.frame = site.frame;
    sample->native[sample->native_count++] = call;
    return site.rule;
}

void ht_time_unwind(struct ht_time_sample *sample, const ucontext_t *context) {
    struct unwinder unwinder = {sample,
                                {.sp = (uintptr_t)context - HT_SIGNAL_FRAME_CONTEXT},
                                .window = {(uintptr_t)context, (uintptr_t)context + HT_SIGNAL_CONTEXT_BYTES}};
    sample->native_count = 0;
    bool goes_on = step(&unwinder, (union ht_rule){.kind = HT_RULE_SIGNAL});
    while (goes_on && sample->native_count < ht_settings.depth)
        goes_on = step(&unwinder, add_call(&unwinder));
    sample->is_truncated |= goes_on && ht_settings.native_frames != HT_NATIVE_NEVER;
}
