#include "report/encoding/streams.h"

FILE *ht_stream_through(ssize_t take(void *context, const char *bytes, size_t length), void *context) {
    FILE *stream = fopencookie(context, "w", (cookie_io_functions_t){.write = take});
    if (!stream)
        _exit(ht_failure_status);
    return stream;
}

static ssize_t append(void *buffer, const char *bytes, size_t length) {
    ht_put_bytes(buffer, bytes, length);
    return (ssize_t)length;
}

FILE *ht_stream_into(ht_buffer *buffer) {
    return ht_stream_through(append, buffer);
}
