#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// However long the first part is, the cause keeps half of the room.
static void append_cause(struct ht_error *error, const char *cause) {
    size_t room = sizeof error->message, wanted = ht_min(strlen(cause) + sizeof ": ", room / 2);
    size_t length = strnlen(error->message, room - wanted);
    (void)snprintf(error->message + length, room - length, ": %.*s", (int)(room - length - sizeof ": "), cause);
}

bool ht_fail_os(struct ht_error *error, int os_errno, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    if (os_errno)
        append_cause(error, strerror(os_errno));
    error->os_errno = os_errno;
    return false;
}

bool ht_fail_while(struct ht_error *error, const char *format, ...) {
    struct ht_error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    append_cause(error, cause.message);
    return false;
}
