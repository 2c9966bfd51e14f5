// In a stack, a tag is the marker [key=value]. No other marker has that shape.
#pragma once

#include "base/compiler.h"

enum { HT_MOST_TAG_KEYS = 16, HT_MOST_TAG_KEY_BYTES = 32, HT_MOST_TAG_VALUE_BYTES = 200 };
enum { HT_TAG_MARKER_BYTES = HT_MOST_TAG_KEY_BYTES + HT_MOST_TAG_VALUE_BYTES + sizeof "[=]" };

// How many of the text's first bytes may be in a key.
static inline size_t ht_tag_key_length(const char *text) {
    const char *end = text;
    while (((*end | ' ') >= 'a' && (*end | ' ') <= 'z') || (*end >= '0' && *end <= '9') || *end == '_' || *end == '.' ||
           *end == '-')
        end++;
    return (size_t)(end - text);
}

// The length of a marker's key, or 0 if the marker is no tag.
static inline size_t ht_marker_key_length(const char *marker) {
    size_t length = *marker == '[' ? ht_tag_key_length(marker + 1) : 0;
    return length && marker[1 + length] == '=' && marker[2 + length] ? length : 0;
}
