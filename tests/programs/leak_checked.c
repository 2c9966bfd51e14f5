// Keeps LeakSanitizer's helper task busy for a while, with a list of 16 MiB to follow.
#include "program.h"

static void **list;

int main(void) {
    for (size_t i = 0; i < 16 * MIB / 64; i++) {
        void **link = malloc(64);
        *link = list;
        list = keep(link);
    }
    return 0;
}
