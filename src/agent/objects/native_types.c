#include "agent/objects/native_types.h"

#include "agent/loader/objects.h"
#include "agent/objects/address_space.h"
#include "agent/objects/graph.h"
#include "agent/objects/scratch.h"
#include "stack/memory.h"

enum { WORD = sizeof(uintptr_t) };

uint32_t ht_unnamed_native_type(void) {
    static uint32_t type;
    return type = type ? type : ht_graph_type(HT_GRAPH_NATIVE, 0, 0, 0);
}

// How many bytes from `address` on are constants of a loaded object. Nothing else is read, so no data becomes a name.
static size_t constant_bytes(uintptr_t address) {
    const struct ht_mapping *mapping = ht_mapping_at(address);
    return address >= HT_LEAST_PAGE_BYTES && mapping && !mapping->is_writable &&
                   ht_object_at(address, &(struct ht_object){0})
               ? mapping->end - address
               : 0;
}

// 1, which is neither an address nor an offset, if there is none.
static uintptr_t constant_word(uintptr_t address) {
    // NOLINTNEXTLINE(clang-analyzer-optin.core.FixedAddressDereference): it is in a mapping.
    return address % WORD == 0 && constant_bytes(address) >= WORD ? ht_peek(uintptr_t, address) : 1;
}

// In the Itanium ABI a virtual table follows the offset of the whole object and a pointer to its type_info, which is
// a virtual table and a name. GCC puts a star before the name of a local class.
static const char *class_name(uintptr_t table, size_t *length) {
    if (constant_word(table - 2 * (size_t)WORD))
        return NULL;
    const char *name = (const char *)constant_word(constant_word(table - WORD) + WORD);
    size_t room = ht_min(constant_bytes((uintptr_t)name), (size_t)HT_GRAPH_TEXT_BYTES);
    *length = room ? strnlen(name, room) : 0;
    if (*length == room)
        return NULL;
    *length -= *name == '*';
    return name + (*name == '*');
}

// A type_info is itself of one of the ABI's own classes.
static uint32_t type_of_table(uintptr_t table) {
    size_t length = 0;
    const char *kind = class_name(constant_word(constant_word(table - WORD)), &length),
               *name = class_name(table, &length);
    char symbol[HT_GRAPH_TEXT_BYTES + 4] = "_ZTS";
    if (!kind || !name || !strstr(kind, "__cxxabiv1"))
        return ht_unnamed_native_type();
    memcpy(symbol + 4, name, length);
    return ht_graph_type(HT_GRAPH_NATIVE, ht_graph_text(symbol, 4 + length), 0, 0);
}

uint32_t ht_native_type(uintptr_t start, size_t size) {
    static struct ht_scratch_map types;
    uintptr_t table = size >= WORD && start % WORD == 0 && ht_can_read(start, WORD) ? ht_peek(uintptr_t, start) : 0;
    const struct ht_mapping *mapping = ht_mapping_at(table);
    if (!mapping || mapping->is_writable)
        return ht_unnamed_native_type();
    if (!ht_scratch_get(&types, table))
        ht_scratch_put(&types, table, type_of_table(table));
    return (uint32_t)ht_scratch_get(&types, table);
}
