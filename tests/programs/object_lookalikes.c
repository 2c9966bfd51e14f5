// Puts a small number before the address of a Python type, in static data and in a block, and keeps pointers to both.
// Cython's globals have such pairs by chance.
#include <stdint.h>
#include <stdlib.h>

enum { MOST = 4, WORDS = 32, HEADER_AT = 4 };

static _Alignas(16) uintptr_t statics[MOST][WORDS];
static uintptr_t *volatile pointers[MOST][3];

static uintptr_t *fill(uintptr_t *words, const void *type, int header_bytes) {
    for (size_t i = 0; i < WORDS; i++)
        words[i] = 0x1230;
    uintptr_t *header = words + HEADER_AT;
    header[(size_t)header_bytes / sizeof *words - 1] = (uintptr_t)type;
    return header;
}

__attribute__((visibility("default"))) void imitate(const void *type, int header_bytes) {
    static size_t count;
    pointers[count][0] = fill(statics[count], type, header_bytes);
    pointers[count][1] = malloc((WORDS + 1) * sizeof(uintptr_t));
    pointers[count][2] = fill(pointers[count][1] + 1, type, header_bytes);
    count++;
}
