// Tells the interpreter's time from that of native code. Beneath the innermost Python frame, code is native if it lies
// in another module, or if it was called as a function or method of an extension module. The second test is for the
// extensions that are linked into the interpreter, as json's and hashlib's may be.
#include "agent/loader/objects.h"
#include "agent/stacks/python.h"
#include "agent/time/sample.h"
#include "stack/cfi.h"

enum { WORD = sizeof(uintptr_t), MOST_SLOTS = 16 };

// A call from the evaluator reaches the function that was called within this many frames.
enum { ENTRY_DEPTH = 6 };

struct callees {
    uintptr_t functions[ENTRY_DEPTH];
    size_t count;
};

// A dead slot may point into memory that another thread is just unmapping.
static uintptr_t word_at(uintptr_t object, size_t offset) {
    uintptr_t word = 0;
    if (object >= HT_LEAST_PAGE_BYTES)
        ht_copy_safely(&word, object + offset, sizeof word);
    return word;
}

struct name {
    char text[32];
};

static struct name name_at(uintptr_t address) {
    struct name name = {""};
    if (address)
        ht_copy_safely(name.text, address, sizeof name.text - 1);
    return name;
}

static uintptr_t type_of(const struct ht_python_layout *layout, uintptr_t object) {
    return word_at(object, layout->object_header - WORD);
}

// The types of an extension are named "module.Type", and the interpreter's own have no module.
enum kind { KIND_OTHER, KIND_BUILTIN_FUNCTION, KIND_METHOD_DESCRIPTOR, KIND_EXTENSION };

// Another type at the same address may inherit the answer, which at worst files some time under the wrong heading.
static enum kind kind_of(const struct ht_python_layout *layout, uintptr_t type) {
    uint64_t key = ht_hash_mix(~type), kind = KIND_OTHER;
    if (type < HT_LEAST_PAGE_BYTES || type >= HT_USER_ADDRESS_LIMIT)
        return KIND_OTHER;
    if (ht_cache_get(&ht_time_cache, 0, key, &kind))
        return (enum kind)kind;
    struct name name = name_at(word_at(type, layout->object_header + HT_PYTHON_TYPE_NAME));
    if (!strcmp(name.text, "builtin_function_or_method") || !strcmp(name.text, "builtin_method"))
        kind = KIND_BUILTIN_FUNCTION;
    else if (!strcmp(name.text, "method_descriptor"))
        kind = KIND_METHOD_DESCRIPTOR;
    else
        kind = strchr(name.text, '.') ? KIND_EXTENSION : KIND_OTHER;
    ht_cache_put(&ht_time_cache, 0, key, kind);
    return (enum kind)kind;
}

static bool has_function(const struct callees *callees, uintptr_t function) {
    bool has = false;
    for (size_t i = 0; function && i < callees->count; i++)
        has |= callees->functions[i] == function;
    return has;
}

static bool runs_method(const struct callees *callees, uintptr_t definition) {
    return has_function(callees, word_at(definition, HT_PYTHON_METHOD_FUNCTION));
}

// Whether `object` is something of an extension's that is running as one of the callees. It may be garbage.
static bool is_running_extension(const struct ht_python_layout *layout, const struct callees *callees,
                                 uintptr_t object) {
    uintptr_t type = type_of(layout, object), fields = object + layout->object_header;
    enum kind kind = kind_of(layout, type);
    if (kind == KIND_BUILTIN_FUNCTION && runs_method(callees, word_at(fields, HT_PYTHON_BUILTIN_METHOD))) {
        uintptr_t module = word_at(fields, HT_PYTHON_BUILTIN_MODULE);
        return module ? strcmp(name_at(module + layout->ascii_data).text, "builtins") != 0
                      : kind_of(layout, type_of(layout, word_at(fields, HT_PYTHON_BUILTIN_SELF))) == KIND_EXTENSION;
    }
    if (kind == KIND_METHOD_DESCRIPTOR)
        return kind_of(layout, word_at(fields, HT_PYTHON_DESCRIPTOR_TYPE)) == KIND_EXTENSION &&
               runs_method(callees, word_at(fields, HT_PYTHON_DESCRIPTOR_METHOD));
    return kind == KIND_EXTENSION && has_function(callees, word_at(type, layout->object_header + HT_PYTHON_TYPE_CALL));
}

// What a frame is calling is on its stack of values, which does not say how far it is filled.
static bool calls_extension(const struct ht_python_layout *layout, const struct callees *callees, const void *frame) {
    const void *code = ht_python_code(layout, frame);
    uintptr_t stack = layout->frame_value_stack
                          ? ht_python_field(uintptr_t, frame, layout->frame_value_stack)
                          : (uintptr_t)frame + layout->frame_locals +
                                (size_t)WORD * ht_python_field(uint32_t, code, layout->code_locals);
    uintptr_t slots[MOST_SLOTS] = {0};
    size_t claimed = ht_python_field(uint32_t, code, layout->code_stack_size);
    for (size_t i = 0, count = ht_copy_safely(slots, stack, ht_min(claimed, HT_COUNT(slots)) * WORD) / WORD; i < count;
         i++)
        if (is_running_extension(layout, callees, slots[i] & ~(uintptr_t)(WORD - 1)))
            return true;
    return false;
}

// The answer depends only on which functions have been called, and is remembered by them.
static bool is_in_extension(const struct ht_time_sample *sample, size_t count) {
    const uint8_t *tables = ht_object_unwind_tables(&ht_python.object);
    struct callees callees = {0};
    while (count && callees.count < ENTRY_DEPTH &&
           ht_object_holds(&ht_python.object, sample->native[count - 1].address))
        callees.functions[callees.count++] = ht_cfi_function_start(tables, sample->native[--count].address);
    uint64_t key = ht_hash_bytes(&callees, sizeof callees), answer = false;
    if (callees.count && !ht_cache_get(&ht_time_cache, 0, key, &answer)) {
        answer = calls_extension(sample->layout, &callees, sample->python[0].frame);
        ht_cache_put(&ht_time_cache, 0, key, answer);
    }
    return callees.count && answer;
}

bool ht_time_is_python(const struct ht_time_sample *sample, size_t callees) {
    for (size_t i = 0; i < callees; i++)
        if (ht_call_is_foreign(&sample->native[i]))
            return false;
    return !is_in_extension(sample, callees);
}
