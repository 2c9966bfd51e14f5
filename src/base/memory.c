#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int ht_failure_status = 2;
void (*ht_before_out_of_memory)(void);

static void *required(void *block) {
    if (!block) {
        if (ht_before_out_of_memory)
            ht_before_out_of_memory();
        (void)fputs("heaptide: out of memory\n", stderr);
        _exit(ht_failure_status);
    }
    return block;
}

void *ht_allocate_zeroed(size_t count, size_t size) {
    return required(calloc(count ? count : 1, size));
}

void *ht_reallocate(void *block, size_t count, size_t size) {
    return required(reallocarray(block, count ? count : 1, size));
}

void ht_free_each(void free_one(void *), void *const *pointers, size_t count) {
    for (size_t i = 0; i < count; i++)
        free_one(pointers[i]);
}

char *ht_copy_text(const char *text) {
    return required(strdup(text));
}

char *ht_format(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return required(length < 0 ? NULL : text);
}
