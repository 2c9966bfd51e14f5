// Divides a growing site's rate among its tags, and by how often work began under each.
#include "profile/leaks/suspects.h"

// A tag with less of the growth is not named: a healthy twin gains that much by the chance of sampling.
#define LEAST_SHARE 0.1

struct share {
    uint32_t frame;
    double bytes;
    double counted_bytes, entries; // In the images that have a timeline of their own.
};

struct shares {
    HT_VECTOR(struct share) all;
    struct ht_map ids; // From a frame to its index plus 1.
};

static bool has_timeline(const struct ht_lives *lives, uint32_t image) {
    return lives->items[image].count == 1 && !lives->items[image].curve_points;
}

static void count_entries(struct shares *shares, const struct ht_row_histories *histories, const bool *has_site,
                          uint32_t point) {
    const struct ht_capture *capture = histories->capture;
    ht_vector_each (step, &capture->steps) {
        const struct ht_row *row = &capture->rows.items[step->row];
        bool is_wanted = step->series == HT_SERIES_TAG_ENTRIES && has_site[row->image];
        uint32_t id = is_wanted ? ht_map_get(&shares->ids, capture->nodes.items[row->node].frame) : 0;
        if (id && step->time_ns > ht_time_of_point(histories, row->image, point) &&
            step->time_ns <= histories->lives->to_ns)
            shares->all.items[id - 1].entries += (double)step->change.value;
    }
}

static int fastest_first(const void *a, const void *b) {
    const struct ht_leak_tag *first = a, *second = b;
    return ht_order(second->bytes_per_second, first->bytes_per_second) ?: ht_order(first->frame, second->frame);
}

ht_leak_tags ht_leak_tags_of(const struct ht_inquiry *inquiry, const struct ht_suspect_site *suspect) {
    const struct ht_capture *capture = inquiry->lives.capture;
    const struct ht_row_histories *histories = &inquiry->histories[suspect->axis];
    ht_leak_tags tags = {0};
    if (!ht_capture_has_tags(capture))
        return tags;
    // The first points may have a start-up in them.
    uint32_t point = ht_max(suspect->since_point, (uint32_t)HT_POINTS / 8);
    struct shares shares = {0};
    ht_auto_free bool *has_site = ht_new(bool, capture->images.count);
    double all_bytes = 0;
    for (uint32_t *id = suspect->set.rows; id < suspect->set.rows + suspect->set.count; id++) {
        if (inquiry->is_echo[*id])
            continue;
        const struct ht_row *row = &capture->rows.items[*id];
        double bytes = ht_sketch_of(histories, (struct ht_row_set){id, 1}, point + 1).late_bytes;
        all_bytes += bytes;
        has_site[row->image] = has_timeline(&inquiry->lives, row->image);
        struct ht_stack_tags found = ht_tags_of_stack(capture, row->node);
        for (size_t i = 0; i < found.count; i++) {
            uint32_t *index = ht_map_insert(&shares.ids, found.frames[i]);
            *index = *index ? *index : (uint32_t)ht_vector_push(&shares.all, (struct share){found.frames[i]}) + 1;
            shares.all.items[*index - 1].bytes += bytes;
            shares.all.items[*index - 1].counted_bytes += has_site[row->image] ? bytes : 0;
        }
    }
    if (shares.all.items)
        count_entries(&shares, histories, has_site, point);
    ht_vector_each (share, &shares.all)
        if (all_bytes > 0 && share->bytes >= LEAST_SHARE * all_bytes)
            ht_vector_push(
                &tags, (struct ht_leak_tag){share->frame, suspect->bytes_per_second * fmin(share->bytes / all_bytes, 1),
                                            share->entries >= 1 ? fmax(share->counted_bytes, 0) / share->entries : 0});
    ht_vector_sort(&tags, fastest_first);
    ht_vector_free(&shares.all);
    ht_map_free(&shares.ids);
    return tags;
}
