// Keeps a block from under two inlined calls and a function that is not exported. ENTRY names the one that is.
#include <stdlib.h>

#ifndef ENTRY
#define ENTRY plugin_entry
#endif

#define INLINED static inline __attribute__((always_inline))

static void *volatile kept;

INLINED void inner(size_t size) {
    kept = malloc(size); // inner
}

INLINED void outer(size_t size) {
    inner(size); // outer
}

void ENTRY(size_t size);
static void hidden(size_t size);

void ENTRY(size_t size) {
    hidden(size); // entry
    __asm__ volatile("");
}

// At -O0 it follows the exported function, whose name it would get if sizes were ignored.
static __attribute__((noinline)) void hidden(size_t size) {
    outer(size); // hidden
}
