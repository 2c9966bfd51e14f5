#include "api/api.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/core/pages.h"
#include "agent/core/top_k.h"

enum heaptide_code ht_api_fail(struct heaptide_error *error, enum heaptide_code code, int os_errno, const char *format,
                               ...) {
    if (!error)
        return code;
    *error = (struct heaptide_error){code, os_errno};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return code;
}

enum heaptide_code ht_api_fail_abandoned(struct heaptide_error *error) {
    return ht_api_fail(error, HEAPTIDE_SYSTEM_ERROR, 0,
                       "heaptide has given up in this process: it ran out of memory, or a thread was frozen inside it");
}

enum heaptide_code ht_api_require_recording(struct heaptide_error *error) {
    return ht_session.is_recording ? HEAPTIDE_OK
                                   : ht_api_fail(error, HEAPTIDE_BAD_STATE, 0, "heaptide is not recording");
}

enum heaptide_code ht_api_copy_in(void *ours, size_t size, const void *theirs, struct heaptide_error *error) {
    enum { LARGEST_STRUCT = 4096 };
    size_t their_size = theirs ? *(const size_t *)theirs : 0;
    if (theirs && (their_size < sizeof their_size || their_size > LARGEST_STRUCT))
        return ht_api_fail(error, HEAPTIDE_BAD_ARGUMENT, 0, "struct_size is %zu, and must be the size of the struct",
                           their_size);
    for (size_t at = size; at < their_size; at++)
        if (((const char *)theirs)[at])
            return ht_api_fail(error, HEAPTIDE_BAD_ARGUMENT, 0, "an option is set that this version of heaptide lacks");
    ht_api_copy_resized(ours, size, theirs ? theirs : "", their_size);
    return HEAPTIDE_OK;
}

void ht_api_copy_resized(void *to, size_t room, const void *from, size_t length) {
    memset(to, 0, room);
    memcpy(to, from, ht_min(length, room));
}

void ht_api_fill(void *theirs, const void *ours, size_t size) {
    size_t their_size = *(size_t *)theirs;
    ht_api_copy_resized(theirs, their_size, ours, size);
    *(size_t *)theirs = their_size;
}

// The library's path, if it is relative. It is resolved at once, since the program may change its folder later.
static char own_path[4096];

__attribute__((constructor(102))) static void find_own_path(void) {
    const struct link_map *own = ht_own_link();
    if (!own || *own->l_name == '/' || !*own->l_name)
        return;
    HT_OUTSIDE_CALL();
    if (!realpath(own->l_name, own_path))
        *own_path = '\0';
}

char *ht_path_beside_library(const char *relative) {
    const struct link_map *own = ht_own_link();
    char *library = realpath(*own_path || !own ? own_path : own->l_name, NULL), *path = NULL;
    if (library && asprintf(&path, "%.*s/%s", (int)(strrchr(library, '/') - library), library, relative) < 0)
        path = NULL;
    free(library);
    return path;
}

size_t ht_rank_stacks(const struct ht_word_table *table,
                      struct ht_tally value_of(const void *record, const void *context), const void *context,
                      struct heaptide_stack *stacks, size_t capacity, size_t item_size) {
    struct ht_top_k top = {.capacity = stacks ? ht_min(capacity, table->count) : 0};
    top.items = top.capacity ? ht_pages_map_scratch(top.capacity * sizeof *top.items) : NULL;
    for (size_t at = 0; top.items && at < table->capacity; at++) {
        const uint64_t *record = ht_word_table_at(table, at);
        struct ht_tally value = *record ? value_of(record, context) : (struct ht_tally){0};
        if (ht_api_bytes(value) || ht_api_count(value))
            ht_top_k_offer(&top,
                           (struct ht_top_k_item){~ht_api_bytes(value), ht_api_count(value), (uint32_t)(*record - 1)});
    }
    size_t filled = top.count;
    while (top.count) {
        ht_top_k_pop(&top);
        const struct ht_top_k_item *item = &top.items[top.count];
        struct heaptide_stack stack = {item->node, ~item->key, item->size};
        ht_api_copy_resized((char *)stacks + top.count * item_size, item_size, &stack, sizeof stack);
    }
    ht_pages_unmap_scratch(top.items, top.capacity * sizeof *top.items);
    return filled;
}
