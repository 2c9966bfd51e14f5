#include "symbols/die_walk.h"

// A zero byte ends each list of children, and the parent's sibling follows it. Asking libdw for that sibling instead
// would read the children again at every level, since clang and rustc store no links between siblings.
static bool leave_children(struct ht_die_walk *walk, uint8_t *list_end) {
    Dwarf_CU *unit = walk->die.cu;
    for (uint8_t *next = list_end; !*next;)
        if (--walk->depth == 0 || !dwarf_die_addr_die(dwarf_cu_getdwarf(unit), ++next, &walk->die) ||
            walk->die.cu != unit)
            return false;
    return walk->die.addr > (void *)list_end;
}

bool ht_die_walk_next(struct ht_die_walk *walk) {
    Dwarf_Die next = {0};
    bool enters = walk->enters;
    walk->enters = false;
    if (enters && dwarf_child(&walk->die, &next) == 0) {
        walk->die = next;
        walk->depth++;
        return true;
    }
    int result = walk->depth ? dwarf_siblingof(&walk->die, &next) : -1;
    if (result < 0 || (uintptr_t)next.addr <= (uintptr_t)walk->die.addr)
        return false;
    if (result > 0)
        return leave_children(walk, next.addr);
    walk->die = next;
    return true;
}

uint64_t ht_die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise) {
    Dwarf_Attribute found;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(die, attribute, &found), &value) == 0 ? value : otherwise;
}
