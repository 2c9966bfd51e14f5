// Makes clean UTF-8 of source code, whatever bytes it holds.
#pragma once

#include "base/bytes.h"
#include "privacy/mask.h"

// Removes a byte order mark, and converts a file whose first two lines declare another coding, as Python's may.
void ht_source_to_utf8(ht_buffer *source);

// A line as a capture keeps it: without the space around it, with its secrets masked, and cut between characters.
// Control characters and bytes that are not UTF-8 become U+FFFD.
struct ht_kept_line {
    char text[200 + 1];
};

struct ht_kept_line ht_keep_source_line(const uint8_t *text, size_t length, enum ht_syntax syntax);
