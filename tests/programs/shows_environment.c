// Prints its environment, holds 8 MiB until its input ends, and exits with status 3.
#include <elf.h>

#include "program.h"

STEP void child_hold(void) {
    hold(8 * MIB);
}

// As Go's runtime finds it.
static bool has_auxiliary_vector(char **environment) {
    while (*environment++)
        continue;
    for (const Elf64_auxv_t *entry = (const Elf64_auxv_t *)environment; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_PAGESZ)
            return true;
    return false;
}

int main(int argc, char **argv, char **environment) {
    CHECK(environment == environ && has_auxiliary_vector(argv + argc + 1));
    child_hold();
    for (char **entry = environment; *entry; entry++)
        puts(*entry);
    fflush(stdout);
    while (read(STDIN_FILENO, &(char){0}, 1) > 0)
        continue;
    return 3;
}
