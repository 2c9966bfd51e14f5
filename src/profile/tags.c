#include "profile/tags.h"

// Whether two texts start with one key.
static bool has_same_key(const char *first, const char *second) {
    size_t length = ht_tag_key_length(first);
    return length == ht_tag_key_length(second) && memcmp(first, second, length) == 0;
}

bool ht_tag_filter_add(struct ht_tag_filter *filter, const char *pair, struct ht_error *error) {
    size_t at = 0, key_length = ht_tag_key_length(pair);
    if (!key_length || pair[key_length] != '=')
        return ht_fail(error, "a tag is written as key=value, such as route=/orders, and not as '%.200s'", pair);
    while (filter->pairs[at] && !has_same_key(filter->pairs[at], pair))
        at++;
    if (at == HT_MOST_CHOSEN_TAGS)
        return ht_fail(error, "at most %d tags can be chosen at once", HT_MOST_CHOSEN_TAGS);
    filter->pairs[at] = pair;
    return true;
}

char *ht_tag_filter_text(const struct ht_tag_filter *filter) {
    char *text = ht_copy_text("");
    for (const char *const *pair = filter->pairs; *pair; pair++) {
        ht_auto_free char *before = text;
        text = ht_format("%s%s%s", before, *before ? ", " : "", *pair);
    }
    return text;
}

uint32_t *ht_tag_frames(const struct ht_capture *capture, const char *key) {
    ht_auto_free bool *is_wanted = ht_new(bool, capture->frames.count);
    for (uint32_t frame = 1; frame < capture->frames.count; frame++) {
        const char *marker = ht_frame_marker(capture, frame);
        is_wanted[frame] = ht_marker_key_length(marker) && (!key || has_same_key(marker + 1, key));
    }
    uint32_t *frames = ht_new(uint32_t, capture->nodes.count);
    for (size_t id = 1; id < capture->nodes.count; id++) {
        struct ht_node node = capture->nodes.items[id];
        frames[id] = is_wanted[node.frame] ? node.frame : frames[node.parent];
    }
    return frames;
}

bool *ht_tag_filter_nodes(const struct ht_tag_filter *filter, const struct ht_capture *capture) {
    bool *passes = memset(ht_new(bool, capture->nodes.count), true, capture->nodes.count);
    for (const char *const *pair = filter->pairs; *pair; pair++) {
        ht_auto_free uint32_t *frames = ht_tag_frames(capture, *pair);
        ht_auto_free char *marker = ht_format("[%s]", *pair);
        for (size_t id = 0; id < capture->nodes.count; id++)
            passes[id] &= frames[id] && strcmp(ht_frame_marker(capture, frames[id]), marker) == 0;
    }
    return passes;
}

struct ht_stack_tags ht_tags_of_stack(const struct ht_capture *capture, uint32_t node) {
    struct ht_stack_tags tags = {0};
    for (; node && tags.count < HT_MOST_TAG_KEYS; node = capture->nodes.items[node].parent) {
        const char *marker = ht_frame_marker(capture, capture->nodes.items[node].frame);
        bool is_new = ht_marker_key_length(marker);
        for (size_t i = 0; is_new && i < tags.count; i++)
            is_new = !has_same_key(marker + 1, ht_frame_marker(capture, tags.frames[i]) + 1);
        if (is_new)
            tags.frames[tags.count++] = capture->nodes.items[node].frame;
    }
    return tags;
}

bool ht_capture_has_tags(const struct ht_capture *capture) {
    for (uint32_t frame = 1; frame < capture->frames.count; frame++)
        if (ht_marker_key_length(ht_frame_marker(capture, frame)))
            return true;
    return false;
}

char *ht_tag_pair(const char *marker) {
    return ht_format("%.*s", (int)(strlen(marker) - strlen("[]")), marker + 1);
}

char *ht_tag_key(const char *marker) {
    return ht_format("%.*s", (int)ht_marker_key_length(marker), marker + 1);
}

char *ht_tag_value(const char *marker) {
    return ht_tag_pair(marker + ht_marker_key_length(marker) + 1);
}
