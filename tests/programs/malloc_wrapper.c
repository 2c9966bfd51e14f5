// A library to preload, which passes each call on to the next definition, and looks that up as late as it can.
#include <dlfcn.h>

#include "program.h"

#define NEXT(name)                                                                                                     \
    ({                                                                                                                 \
        static __typeof__(name) *next;                                                                                 \
        next ? next : (next = dlsym(RTLD_NEXT, #name));                                                                \
    })

#ifndef FREE_ONLY
void *malloc(size_t size) {
    return NEXT(malloc)(size);
}
#endif

void free(void *block) {
    NEXT(free)(block);
}

void *realloc(void *block, size_t size) {
    return NEXT(realloc)(block, size);
}

void *mmap(void *start, size_t size, int protection, int flags, int file, off_t offset) {
    return NEXT(mmap64)(start, size, protection, flags, file, offset);
}
