#include "api/api.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "agent/core/pages.h"

struct ht_uncounted ht_uncounted_begin(void) {
    ht_agent_init();
    ht_pages_wipe_on_fork(); // Before any lock is taken that a child could inherit.
    struct ht_uncounted scope = {ht_tls.busy, .saved_errno = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &scope.cancel_state);
    ht_set_guard(true);
    return scope;
}

void ht_uncounted_end(const struct ht_uncounted *scope) {
    ht_set_guard(scope->was_guarded);
    pthread_setcancelstate(scope->cancel_state, &(int){0});
    errno = scope->saved_errno;
}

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
