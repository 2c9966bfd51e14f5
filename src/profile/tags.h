// The tags of a capture's stacks. Where a stack has several of one key, the innermost counts.
#pragma once

#include "base/error.h"
#include "base/tags.h"
#include "profile/lookups.h"

enum { HT_MOST_CHOSEN_TAGS = 4 };

// Tags that a stack must all have. Each is key=value, and NULL follows the last.
struct ht_tag_filter {
    const char *pairs[HT_MOST_CHOSEN_TAGS + 1];
};

// Borrows the pair, which takes the place of any with its key. Fails for one that is malformed, or one too many.
bool ht_tag_filter_add(struct ht_tag_filter *filter, const char *pair, struct ht_error *error);

// "route=/orders, plan=free". The caller frees it.
char *ht_tag_filter_text(const struct ht_tag_filter *filter);

// For each node, whether it passes. The caller frees it.
bool *ht_tag_filter_nodes(const struct ht_tag_filter *filter, const struct ht_capture *capture);

// For each node, the frame of its tag with the key that `key` starts with, or 0. With NULL, any key will do. The caller
// frees it.
uint32_t *ht_tag_frames(const struct ht_capture *capture, const char *key);

// The frames of one stack's tags, innermost first.
struct ht_stack_tags {
    size_t count;
    uint32_t frames[HT_MOST_TAG_KEYS];
};

struct ht_stack_tags ht_tags_of_stack(const struct ht_capture *capture, uint32_t node);

bool ht_capture_has_tags(const struct ht_capture *capture);

// A tag's marker without its brackets; and the two halves of that. The caller frees them.
char *ht_tag_pair(const char *marker);
char *ht_tag_key(const char *marker);
char *ht_tag_value(const char *marker);
