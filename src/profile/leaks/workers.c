#include "profile/leaks/workers.h"

#include "base/hash.h"
#include "base/map.h"

// A life is compared with the leader's if it got this far.
#define LEAST_PROGRESS 0.6

// With fewer samples, what a life has allocated says less of its progress than its length does.
#define LEAST_TELLING_SAMPLES 25

static uint64_t image_of(void *capture, uint32_t row) {
    return ht_image_of_row(capture, row);
}

// The rows that one image has of a set. The figures are for one of its lives.
struct part {
    uint32_t image;
    const struct ht_life *life;
    struct ht_row_set set;
    double allocated_bytes, held_bytes, gained_bytes;
};

typedef HT_VECTOR(struct part) part_list;

// Only of the lives that can be judged. The caller frees the vector.
static part_list parts_of(const struct ht_row_histories *by_work, struct ht_row_set set, uint32_t since_point) {
    ht_auto_vector ht_row_sets sets = ht_row_set_divide(set, image_of, (void *)by_work->capture);
    part_list parts = {0};
    ht_vector_each (rows, &sets) {
        uint32_t image = ht_image_of_row(by_work->capture, rows->rows[0]);
        const struct ht_life *life = &by_work->lives->items[image];
        if (!life->count || life->work_s <= 0)
            continue;
        struct ht_sketch sketch = ht_sketch_of(by_work, *rows, since_point + 1);
        double count = (double)life->count;
        ht_vector_push(&parts, (struct part){image, life, *rows, sketch.allocated_bytes / count,
                                             sketch.last_bytes / count, sketch.late_bytes / count});
    }
    return parts;
}

struct ht_chosen_lives ht_choose_lives(struct ht_row_histories *by_work, struct ht_row_set set) {
    ht_auto_vector part_list parts = parts_of(by_work, set, HT_POINTS / 8);
    double sample_bytes = (double)ht_sampling_period(ht_capture_run(by_work->capture), false), most_gained = 0;
    ht_vector_each (part, &parts)
        most_gained = fmax(most_gained, part->gained_bytes);
    // A master may load at the same line, and outlive all the workers.
    const struct part *busiest = NULL, *longest = NULL;
    ht_vector_each (part, &parts) {
        if (part->gained_bytes < most_gained / 8 && part->allocated_bytes < 2 * part->held_bytes + sample_bytes)
            continue;
        busiest = !busiest || part->allocated_bytes > busiest->allocated_bytes ? part : busiest;
        longest = !longest || part->life->work_s > longest->life->work_s ? part : longest;
    }
    if (!busiest)
        return (struct ht_chosen_lives){0};
    bool is_by_bytes = busiest->allocated_bytes >= LEAST_TELLING_SAMPLES * sample_bytes;
    const struct part *leader = is_by_bytes ? busiest : longest;
    struct ht_chosen_lives chosen = {leader->image};
    ht_vector_each (part, &parts) {
        double progress =
            is_by_bytes ? part->allocated_bytes / leader->allocated_bytes : part->life->work_s / leader->life->work_s;
        if (progress >= LEAST_PROGRESS || part->gained_bytes > 1.25 * leader->held_bytes + 4 * sample_bytes) {
            chosen.count += part->life->count;
            chosen.work_s += (double)part->life->count * part->life->work_s;
        } else {
            by_work->extents[part->image].is_left_out = true;
            chosen.has_left_out |= part->gained_bytes > most_gained / 8;
        }
    }
    return chosen;
}

void ht_restore_lives(struct ht_row_histories *by_work, struct ht_row_set set) {
    for (size_t i = 0; i < set.count; i++)
        by_work->extents[ht_image_of_row(by_work->capture, set.rows[i])].is_left_out = false;
}

double ht_tree_bytes_per_second(const struct ht_row_histories *by_work, struct ht_row_set set, uint32_t since_point) {
    ht_auto_vector part_list parts = parts_of(by_work, set, since_point);
    double gained_bytes = 0, work_s = 0, lived_s = 0;
    int64_t from_ns = INT64_MAX, to_ns = 0;
    ht_vector_each (part, &parts) {
        if (part->gained_bytes == 0)
            continue;
        const struct ht_life *life = part->life;
        gained_bytes += (double)life->count * part->gained_bytes;
        work_s += (double)life->count * life->work_s * (HT_LAST_POINT - since_point) / (double)HT_LAST_POINT;
        lived_s += life->curve_points ? ht_seconds(by_work->capture->images.items[part->image].lived_ns)
                                      : ht_life_seconds(life);
        from_ns = ht_min(from_ns, life->from_ns);
        to_ns = ht_max(to_ns, life->to_ns);
    }
    // The rate of one worker, times the number that were there at once.
    return work_s > 0 && to_ns > from_ns ? gained_bytes / work_s * fmax(lived_s / ht_seconds(to_ns - from_ns), 1) : 0;
}

// A fold knows in how many of its lives each row rose. The lives of different rows are taken to be the same ones.
static int64_t rising_lives(const struct ht_row_histories *by_work, const struct part *part,
                            const struct ht_map *curves) {
    if (part->life->count == 1)
        return part->gained_bytes > 0 &&
               ht_sketch_of(by_work, part->set, HT_POINTS / 2).late_bytes > part->gained_bytes / 8;
    const struct ht_capture *capture = by_work->capture;
    int64_t most = 0;
    for (size_t i = 0; i < part->set.count; i++) {
        uint32_t row = part->set.rows[i] < capture->rows.count ? part->set.rows[i] : 0;
        most = ht_max(most, capture->life_curves.items[ht_map_get(curves, ht_pair(part->image, row))].rising_count);
    }
    return ht_min(most, part->life->count);
}

static uint64_t family_of(const struct ht_lives *lives, uint32_t image) {
    return ht_pair(ht_image_process(lives->capture, image)->parent_pid, (uint32_t)lives->items[image].command_hash);
}

static double work_bytes(const struct ht_lives *lives, const struct ht_life *life) {
    return ht_temporary_bytes(ht_effort_between(lives, life, life->start_up_ns, life->to_ns));
}

struct ht_workers ht_count_workers(const struct ht_row_histories *by_work, struct ht_row_set set) {
    const struct ht_capture *capture = by_work->capture;
    ht_auto_vector part_list parts = parts_of(by_work, set, HT_POINTS / 8);
    ht_auto_map struct ht_map curves = {0}, families = {0}, counted = {0};
    for (uint32_t id = 1; id < capture->life_curves.count; id++)
        if (by_work->lives->items[capture->life_curves.items[id].image].count > 1)
            *ht_map_insert(&curves, ht_pair(capture->life_curves.items[id].image, capture->life_curves.items[id].row)) =
                id;
    struct ht_workers workers = {0};
    double longest_s = 0, most_bytes = 0;
    ht_vector_each (part, &parts) {
        int64_t count = rising_lives(by_work, part, &curves);
        if (!count)
            continue;
        workers.growing_count += count;
        workers.count += part->life->count;
        longest_s = fmax(longest_s, part->life->work_s);
        most_bytes = fmax(most_bytes, part->life->count == 1 ? work_bytes(by_work->lives, part->life) : 0);
        *ht_map_insert(&families, family_of(by_work->lives, part->image)) = 1;
        *ht_map_insert(&counted, part->image) = 1;
    }
    for (uint32_t image = 1; image < capture->images.count; image++) {
        const struct ht_life *life = &by_work->lives->items[image];
        if (ht_image_process(capture, image)->parent_pid && life->work_s >= longest_s / 2 &&
            work_bytes(by_work->lives, life) >= most_bytes / 4 &&
            ht_map_get(&families, family_of(by_work->lives, image)) && !ht_map_get(&counted, image))
            workers.count += life->count;
    }
    return workers;
}
