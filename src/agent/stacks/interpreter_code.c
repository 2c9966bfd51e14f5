#include "agent/stacks/interpreter_code.h"

#include "agent/loader/next.h"
#include "agent/stacks/python.h"

static struct ht_object libc;

void ht_interpreter_code_start(void) {
    ht_object_describe(ht_libc_from(_r_debug.r_map), &libc);
}

bool ht_is_foreign_code(uintptr_t address) {
    return !ht_object_holds(&ht_python.object, address) && !ht_object_holds(&libc, address) &&
           !ht_object_holds(&ht_next.allocator, address);
}
