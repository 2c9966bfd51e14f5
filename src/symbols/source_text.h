// Makes clean UTF-8 of source code, whatever bytes it holds.
#pragma once

#include "base/bytes.h"

// Removes a byte order mark, and converts a file whose first two lines declare another coding, as Python's may.
void ht_source_to_utf8(ht_buffer *source);

// Copies `text` without the space around it, as many whole characters as fit, and a zero. Control characters and
// bytes that are not UTF-8 become U+FFFD.
void ht_copy_source_line(char *line, size_t capacity, const uint8_t *text, size_t length);
