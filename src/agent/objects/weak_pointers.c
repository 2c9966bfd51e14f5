#include "agent/objects/weak_pointers.h"

#include "agent/objects/types.h"
#include "agent/store/ledger_file.h"

enum { WORD = sizeof(uintptr_t) };

// On 3.10 each code object keeps one, which may be too large for the allocator for objects.
static bool is_dead_frame(struct ht_known_block block) {
    const void *object = (const void *)(block.start + HT_PYTHON_GC_HEAD_BYTES);
    return ht_interpreter.layout->minor == 10 && block.size >= HT_PYTHON_GC_HEAD_BYTES + ht_interpreter.header &&
           !ht_reference_count(object) && ht_class_of(object) == ht_interpreter_symbol("PyFrame_Type");
}

// Nothing else from the allocator for objects owns references. From 3.13 keys come from the other allocator, and only
// the smallest are kept: two bytes after their count say that they have 2^3 entries and 2^3 bytes of indices.
bool ht_is_in_free_list(struct ht_known_block block) {
    enum { SMALLEST_KEYS_BYTES = 120, SMALLEST_KEYS_SHIFTS = 0x0303 };
    uint8_t allocator = ht_ledger_row(block.row)->key.allocator;
    return allocator == HT_ALLOCATOR_PYTHON_OBJECT || is_dead_frame(block) ||
           (allocator == HT_ALLOCATOR_PYTHON_MEM && block.size == SMALLEST_KEYS_BYTES &&
            ht_python_field(uint16_t, block.start, WORD) == SMALLEST_KEYS_SHIFTS);
}

// Before 3.14 dead lists and dicts wait in arrays, whose entries stay when they are taken. So such an entry follows a
// dead object of its type.
bool ht_is_spent_free_list_entry(const uintptr_t *address) {
    enum { LONGEST_FREE_LIST = 80 };
    if (ht_interpreter.layout->minor >= 14 || !ht_is_object(*address))
        return false;
    const struct ht_type *type = ht_type_of((const void *)*address);
    if (!type->is_exact || (type->kind != HT_KIND_LIST && type->kind != HT_KIND_DICT))
        return false;
    for (const uintptr_t *entry = address - 1; address - entry < LONGEST_FREE_LIST; entry--) {
        if (!ht_can_read((uintptr_t)entry, WORD) || *entry % WORD || !ht_can_read(*entry, ht_interpreter.header))
            return false;
        if (ht_class_of((const void *)*entry) == type->object && !ht_reference_count((const void *)*entry))
            return true;
    }
    return false;
}

// After the link come a C++ object, and the Python object whose first field points to that.
bool ht_is_registry_node(struct ht_known_block block) {
    const uintptr_t *words = (const uintptr_t *)block.start;
    return block.size == 3 * (size_t)WORD && ht_can_read(block.start, block.size) && words[1] && words[2] % WORD == 0 &&
           ht_can_read(words[2], ht_interpreter.header + WORD) && ht_body_field(uintptr_t, words[2], 0) == words[1] &&
           ht_is_object(words[2]);
}
