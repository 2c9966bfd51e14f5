// Text helpers. Captured strings are any bytes, and are made harmless to show and measured alike in every locale.
#pragma once

#include <stdio.h>
#include <string.h>

#include "base/compiler.h"

// A copy, for the caller to free, that is valid UTF-8 and cannot steer a terminal: control characters, direction
// overrides and invalid bytes are spelled out, as \n, \x1b, \u202e and \xff.
char *ht_text_printable(const char *text);

// A printable copy with commas for semicolons, which separate the frames of a collapsed stack and cannot be escaped
// there.
char *ht_text_for_collapsed(const char *text);

// Writes a JSON string, with its quotes, that cannot steer a terminal either. An invalid byte becomes U+FFFD.
void ht_text_write_json(FILE *out, const char *text);

struct ht_character {
    uint32_t code; // The byte itself, if it is not UTF-8.
    unsigned length;
    bool is_invalid;
};

// The first character of UTF-8 text, which ends at a zero or after `most_bytes`.
struct ht_character ht_text_decode(const char *text, size_t most_bytes);

// The columns that printable text takes on a terminal.
size_t ht_text_width(const char *text);

// The length in bytes of the longest start of printable text that fits in `columns`.
size_t ht_text_fitting(const char *text, size_t columns);

// An environment variable, which is empty if it is not set. Not for the agent, which must not call getenv.
const char *ht_variable(const char *name);

static inline bool ht_starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool ht_ends_with(const char *text, const char *end) {
    size_t length = strlen(text), end_length = strlen(end);
    return length >= end_length && strcmp(text + length - end_length, end) == 0;
}

// What follows the last slash.
static inline const char *ht_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

// The rest of a path that lies under `folder`, or NULL.
static inline const char *ht_path_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return length && strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}
