#include "profile/touched.h"

#include "profile/profile.h"
#include "profile/resident.h"
#include "profile/series.h"

// Two amounts within these shares of each other count as level.
#define LEVEL_HEAP_SHARE 0.03
#define LEVEL_RESIDENT_SHARE 0.1
#define LEAST_GAIN_BYTES ((int64_t)(4 * HT_MIB))
#define UNPLACED_SLACK_BYTES ((double)(8 * HT_MIB))

// A block reaches the peak when it is allocated, and is filled afterwards. So the peak lasts while the heap is level.
struct plateau {
    int64_t end_ns;
    bool lasts_to_end;
    int64_t resident_bytes, most_resident_bytes; // The highest on the plateau, and in all the selection.
};

static struct plateau plateau_of(const ht_usage_series *series, int64_t peak_ns, int64_t peak_bytes) {
    struct plateau plateau = {peak_ns};
    bool has_fallen = false;
    int64_t bytes_before = 0;
    ht_vector_each (usage, series) {
        int64_t resident_bytes = ht_max(usage->resident_high_bytes, usage->resident_bytes);
        plateau.most_resident_bytes = ht_max(plateau.most_resident_bytes, resident_bytes);
        bytes_before = usage->time_ns < peak_ns ? usage->resident_bytes : bytes_before;
        if (usage->time_ns < peak_ns || has_fallen)
            continue;
        plateau.resident_bytes = ht_max(plateau.resident_bytes, resident_bytes);
        has_fallen = ht_share(usage->heap_bytes, peak_bytes) < 1 - LEVEL_HEAP_SHARE;
        plateau.end_ns = has_fallen ? plateau.end_ns : usage->time_ns;
    }
    plateau.lasts_to_end = !has_fallen;
    // No tick saw the plateau, and the one after it may come when all has been freed.
    if (has_fallen && plateau.end_ns == peak_ns)
        plateau.resident_bytes = ht_max(plateau.resident_bytes, bytes_before);
    return plateau;
}

// What a killed program touched after the last tick is known only from the kernel's peak for it.
static int64_t unseen_resident_bytes(const struct ht_capture *capture, const struct plateau *plateau) {
    const struct ht_process *only = capture->processes.count == 2 ? &capture->processes.items[1] : NULL;
    return only && only->ending == HT_ENDING_KILLED && plateau->lasts_to_end && plateau->end_ns >= only->end_ns
               ? ht_max(ht_minus(only->peak_resident_bytes, plateau->most_resident_bytes), 0)
               : 0;
}

// The times of an image's two RSS scans around a moment; after its last, of its last two. 0 for none.
struct neighbours {
    int64_t earlier_ns, later_ns;
};

// For each image, and at index 0 for all together. The caller frees them.
static struct neighbours *neighbours_of(const struct ht_capture *capture, const struct ht_selection *selection,
                                        int64_t time_ns) {
    struct neighbours *all = ht_new(struct neighbours, capture->images.count);
    ht_vector_each (scan, &capture->scans) {
        if (!scan->image || !ht_selection_has_image(selection, capture, scan->image))
            continue;
        struct neighbours *both[] = {&all[scan->image], all};
        for (size_t i = 0; i < HT_COUNT(both); i++)
            if (both[i]->later_ns <= time_ns && both[i]->later_ns != scan->time_ns)
                *both[i] = (struct neighbours){both[i]->later_ns, scan->time_ns};
    }
    return all;
}

// Takes from each row what both scans found untouched. Returns what only one did, which may have been filled meanwhile.
static int64_t *take_untouched(const struct ht_capture *capture, const struct neighbours *scans, int64_t time_ns,
                               struct ht_tally *values) {
    ht_auto_free int64_t *earlier = ht_new(int64_t, capture->rows.count);
    int64_t *later = ht_new(int64_t, capture->rows.count);
    ht_vector_each (step, &capture->steps) {
        struct neighbours times = scans[capture->rows.items[step->row].image];
        if (step->series == HT_SERIES_UNTOUCHED && step->time_ns <= times.earlier_ns)
            earlier[step->row] = ht_plus(earlier[step->row], step->change.bytes);
        if (step->series == HT_SERIES_UNTOUCHED && step->time_ns <= times.later_ns)
            later[step->row] = ht_plus(later[step->row], step->change.bytes);
    }
    for (size_t row = 1; row < capture->rows.count; row++) {
        int64_t most = ht_min(ht_max(earlier[row], later[row]), values[row].bytes);
        // A block that was being filled at the last scan may have been full by `time_ns`.
        bool is_filling = later[row] < earlier[row] && scans[capture->rows.items[row].image].later_ns <= time_ns;
        int64_t settled = is_filling ? 0 : ht_min(earlier[row], later[row]);
        // Where a row has several blocks and changes, each scan may have caught another as it was being filled.
        if (later[row] != earlier[row] && values[row].blocks > HT_ONE_BLOCK)
            settled = ht_max(ht_minus(settled, values[row].bytes / (values[row].blocks / HT_ONE_BLOCK)), 0);
        later[row] = ht_max(ht_minus(most, ht_take_up_to(&values[row].bytes, settled)), 0);
    }
    return later;
}

// A pool's blocks lie within memory that is counted too, so they claim no pages.
static int64_t sum_of(const struct ht_capture *capture, const struct ht_selection *selection,
                      const struct ht_tally *values, bool with_pools) {
    int64_t bytes = 0;
    for (size_t id = 1; id < capture->rows.count; id++) {
        const struct ht_row *row = &capture->rows.items[id];
        if ((with_pools || row->allocator != HT_ALLOCATOR_CUSTOM) &&
            ht_selection_has_image(selection, capture, row->image))
            bytes = ht_plus(bytes, values[id].bytes);
    }
    return bytes;
}

static int64_t free_bytes_in(const struct ht_explanation *explanation) {
    return ht_plus(explanation->parts[HT_PART_ALLOCATOR], explanation->parts[HT_PART_ARENAS]);
}

static int64_t fixed_bytes_in(const struct ht_explanation *explanation) {
    return ht_minus(explanation->resident_bytes, ht_plus(explanation->parts[HT_PART_HEAP], free_bytes_in(explanation)));
}

struct ht_touched_peak ht_touched_peak_of(const struct ht_capture *capture, const struct ht_selection *selection,
                                          int64_t peak_ns, struct ht_tally *values) {
    int64_t peak_bytes = sum_of(capture, selection, values, true);
    ht_auto_vector ht_usage_series series = ht_usage_series_of(capture, selection);
    struct plateau plateau = plateau_of(&series, peak_ns, peak_bytes);
    ht_auto_free struct neighbours *scans = neighbours_of(capture, selection, plateau.end_ns);
    if (!scans->later_ns || plateau.resident_bytes <= 0)
        return (struct ht_touched_peak){peak_bytes};
    struct ht_explanation earlier = ht_explain_resident(capture, selection, scans->earlier_ns);
    struct ht_explanation later = ht_explain_resident(capture, selection, scans->later_ns);

    // The heap that does not fit beside the rest of resident memory was untouched too, most likely in the doubtful
    // rows.
    ht_auto_free int64_t *doubtful = take_untouched(capture, scans, plateau.end_ns, values);
    double room = (double)plateau.resident_bytes - (double)ht_max(fixed_bytes_in(&earlier), fixed_bytes_in(&later)) -
                  (double)ht_min(free_bytes_in(&earlier), free_bytes_in(&later));
    double excess = (double)sum_of(capture, selection, values, false) - room, all_doubtful = 0;
    for (size_t row = 1; row < capture->rows.count; row++)
        all_doubtful += (double)doubtful[row];
    for (size_t row = 1; excess > 0 && all_doubtful > 0 && row < capture->rows.count; row++)
        ht_take_up_to(&values[row].bytes, ht_whole((double)doubtful[row] * fmin(excess / all_doubtful, 1)));

    // The rest may have been as small as at either scan, and the allocators' free space may have been in use.
    double most_room =
        (double)plateau.resident_bytes - (double)ht_min(fixed_bytes_in(&earlier), fixed_bytes_in(&later));
    double unplaced = (double)sum_of(capture, selection, values, false) - fmax(most_room, 0);
    bool has_rows = unplaced <= LEVEL_HEAP_SHARE * most_room + UNPLACED_SLACK_BYTES;
    int64_t bytes = ht_minus(sum_of(capture, selection, values, true), has_rows ? 0 : ht_whole(unplaced));

    struct ht_selection timeless = *selection;
    timeless.at_ns = 0;
    struct ht_explanation fullest = ht_explain_resident(capture, selection, ht_resident_moment(capture, &timeless));
    int64_t gain = ht_minus(sum_of(capture, selection, values, false), fullest.parts[HT_PART_HEAP]);
    // No scan says which rows have that memory, but it was touched.
    int64_t untouched_bytes =
        ht_max(ht_minus(ht_minus(peak_bytes, bytes), unseen_resident_bytes(capture, &plateau)), 0);
    return (struct ht_touched_peak){ht_minus(peak_bytes, untouched_bytes), untouched_bytes,
                                    has_rows && gain >= LEAST_GAIN_BYTES && ht_share(gain, bytes) > LEVEL_HEAP_SHARE &&
                                        ht_share(plateau.resident_bytes, plateau.most_resident_bytes) >=
                                            1 - LEVEL_RESIDENT_SHARE};
}
