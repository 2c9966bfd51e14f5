// After an attach, checks what seems to grow against resident memory.
#include "profile/leaks/suspects.h"

// Of more parts than this, the slowest are taken together.
enum { MOST_COMPARED = 10 };

// Resident memory wanders by about this much whatever the program keeps.
#define RESIDENT_NOISE_BYTES (192.0 * HT_KIB)

// What one caller added to a suspect. A leak and a cache may share a helper.
struct part {
    struct ht_row_set set;
    size_t suspect;
    const struct ht_call_path *path;
    double bytes, variance;
    enum ht_verdict verdict;
    bool is_done;
};

typedef HT_VECTOR(struct part) part_list;

struct comparison {
    const struct ht_row_histories *by_work;
    const struct ht_call_path *paths;
    bool *has_image; // The processes that the parts in hand are in.
};

// A first quarter is left out, in which new blocks fill the holes of the heap and small caches are replaced.
enum { EARLY_POINT = HT_POINTS / 4, SPAN_POINTS = HT_POINTS / 8, LATE_POINT = HT_POINTS - SPAN_POINTS };

static double gain_since(const struct ht_site_history *history, size_t point) {
    return fmax(ht_lowest(history->bytes, LATE_POINT, HT_LAST_POINT) -
                    ht_lowest(history->bytes, point, point + SPAN_POINTS - 1),
                0);
}

static struct part gain_of(const struct comparison *comparison, struct ht_row_set set, size_t suspect) {
    struct ht_site_history history;
    ht_site_history_of(comparison->by_work, set, &history);
    return (struct part){set, suspect, &comparison->paths[comparison->by_work->capture->rows.items[set.rows[0]].node],
                         gain_since(&history, EARLY_POINT), ht_change_variance(&history, EARLY_POINT, LATE_POINT)};
}

// Marks the images of a part if it has one that is marked, or if it is the first. Returns whether it did.
static bool join(const struct comparison *comparison, const struct part *part, bool is_first) {
    const struct ht_row *rows = comparison->by_work->capture->rows.items;
    bool joins = is_first;
    for (size_t i = 0; i < part->set.count; i++)
        joins |= comparison->has_image[rows[part->set.rows[i]].image];
    for (size_t i = 0; joins && i < part->set.count; i++)
        comparison->has_image[rows[part->set.rows[i]].image] = true;
    return joins;
}

// What an image had mapped for its heap at a point, between the RSS scans on either side.
static double mapped_at(const struct ht_row_histories *by_work, uint32_t image, double point) {
    int64_t time_ns = ht_time_of_point(by_work, image, point);
    const struct ht_rss_scan *before = NULL;
    ht_vector_each (scan, &by_work->capture->scans) {
        if (scan->image != image)
            continue;
        if (scan->time_ns >= time_ns && !before)
            return (double)scan->mapped_heap_bytes;
        if (scan->time_ns >= time_ns)
            return (double)before->mapped_heap_bytes +
                   ht_share(ht_minus(time_ns, before->time_ns), ht_minus(scan->time_ns, before->time_ns)) *
                       ((double)scan->mapped_heap_bytes - (double)before->mapped_heap_bytes);
        before = scan;
    }
    return before ? (double)before->mapped_heap_bytes : 0;
}

// Leaked blocks that are never touched take no pages, but the heap still maps more for them, all the time.
static double mapped_gain(const struct ht_row_histories *by_work, uint32_t image) {
    enum { THIRD = (LATE_POINT - EARLY_POINT) / 3 };
    double least = INFINITY;
    for (int point = EARLY_POINT; point + THIRD <= LATE_POINT; point += THIRD)
        least = fmin(least, mapped_at(by_work, image, point + THIRD) - mapped_at(by_work, image, point));
    double whole = mapped_at(by_work, image, LATE_POINT) - mapped_at(by_work, image, EARLY_POINT);
    return least > whole / 8 ? whole : 0;
}

// Of the processes that are marked, and are so no longer afterwards.
struct processes {
    double gained_bytes, noise_bytes;
    double spare_bytes; // What their allocators may have had free, in which a leak would not show.
};

static struct processes take_processes(const struct comparison *comparison) {
    const struct ht_capture *capture = comparison->by_work->capture;
    ht_auto_vector ht_ids rows = {0};
    double earlier_bytes = 0, mapped_bytes = 0;
    for (uint32_t image = 1; image < capture->images.count; image++) {
        if (comparison->has_image[image]) {
            ht_vector_push(&rows, ht_resident_row(capture, image));
            mapped_bytes += mapped_gain(comparison->by_work, image);
            earlier_bytes += (double)capture->images.items[image].earlier_bytes;
        }
        comparison->has_image[image] = false;
    }
    struct ht_site_history history;
    ht_site_history_of(comparison->by_work, (struct ht_row_set){rows.items, rows.count}, &history);
    // A leak keeps resident memory rising to the end, unlike a table whose spare room is being touched.
    double noise_bytes = RESIDENT_NOISE_BYTES * sqrt((double)rows.count);
    double gained_bytes = fmin(gain_since(&history, EARLY_POINT),
                               2.5 * gain_since(&history, (EARLY_POINT + LATE_POINT) / 2) + noise_bytes);
    // Python maps its arenas a mebibyte at a time.
    if (mapped_bytes > gained_bytes + (double)(rows.count * HT_MIB))
        gained_bytes = mapped_bytes;
    return (struct processes){gained_bytes, noise_bytes, fmax(earlier_bytes / 32, (double)HT_MIB)};
}

// What some parts gained together. A choice has one bit for each part.
static struct part sum_of(const struct part *parts, unsigned choice) {
    struct part sum = {0};
    for (unsigned i = 0; i < MOST_COMPARED; i++) {
        if (choice >> i & 1) {
            sum.bytes += parts[i].bytes;
            sum.variance += parts[i].variance;
        }
    }
    return sum;
}

// How far resident memory is from what it would have gained if these parts were the leak, in squared standard errors.
static double misfit_of(struct part leak, double all_bytes, struct processes processes) {
    // A leaked block may take the hole of a larger entry, and so cost up to twice its size.
    double most = leak.bytes + fmin(leak.bytes, all_bytes - leak.bytes), gained = processes.gained_bytes;
    return pow(fmax(fmax(leak.bytes - gained, gained - most), 0), 2) /
           (leak.variance + pow(processes.noise_bytes, 2) + pow(gained / 16, 2));
}

static unsigned bit_of(size_t part) {
    return 1U << ht_min(part, MOST_COMPARED - 1);
}

// What a part gained with the rest of its entries, such as the key that the calling line makes. `suspected` has a bit
// for each part that may be a leak.
static double gain_of_entries(struct part **parts, size_t count, const struct part *part, unsigned suspected) {
    double bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const struct ht_call_path *own = part->path, *other = parts[i]->path;
        bool is_linked = (own->caller && own->caller == other->line) || (other->caller && other->caller == own->line);
        if (parts[i] == part || (is_linked && !(suspected & bit_of(i))))
            bytes += parts[i]->bytes;
    }
    return bytes;
}

// Tries each choice of parts as the leak. A part leaks if every choice that fits has it, and does not if none has it.
static void compare(struct part **parts, size_t count, struct processes processes) {
    struct part compared[MOST_COMPARED] = {0};
    for (size_t i = 0; i < count; i++) {
        compared[ht_min(i, MOST_COMPARED - 1)].bytes += parts[i]->bytes;
        compared[ht_min(i, MOST_COMPARED - 1)].variance += parts[i]->variance;
    }
    unsigned all = (1U << ht_min(count, MOST_COMPARED)) - 1, in_every = all, in_any = 0;
    double all_bytes = sum_of(compared, all).bytes, gained = processes.gained_bytes, best = INFINITY;
    for (unsigned choice = 0; choice <= all; choice++)
        best = fmin(best, misfit_of(sum_of(compared, choice), all_bytes, processes));
    for (unsigned choice = 0; choice <= all; choice++) {
        if (misfit_of(sum_of(compared, choice), all_bytes, processes) <= best + 4) {
            in_every &= choice;
            in_any |= choice;
        }
    }
    // Where no choice fits, some part is a leak and a cache at once.
    bool is_borne_out = gained >= 0.85 * all_bytes,
         fits = best <= 16 && gained >= 0.6 * sum_of(compared, in_every).bytes;
    for (size_t i = 0; i < count; i++) {
        unsigned bit = bit_of(i);
        bool is_replaced =
            !(in_any & bit) && gain_of_entries(parts, count, parts[i], in_any) - gained >= processes.spare_bytes;
        if (is_borne_out || (fits && in_every & bit))
            parts[i]->verdict = HT_GROWING;
        else
            parts[i]->verdict = fits && is_replaced ? HT_PLATEAU : HT_UNSURE;
    }
}

static int fastest_first(const void *a, const void *b) {
    const struct part *first = a, *second = b;
    int order = ht_order(second->bytes, first->bytes);
    return order ? order : ht_order(first->set.rows, second->set.rows);
}

static void compare_by_processes(const struct comparison *comparison, part_list *parts) {
    ht_vector_sort(parts, fastest_first);
    ht_auto_vector HT_VECTOR(struct part *) joined = {0};
    ht_vector_each (first, parts) {
        joined.count = 0;
        for (struct part *part = first; !first->is_done && part < parts->items + parts->count; part++)
            if (!part->is_done && join(comparison, part, part == first))
                ht_vector_push(&joined, part);
        if (joined.count)
            compare(joined.items, joined.count, take_processes(comparison));
        ht_vector_each (part, &joined)
            (*part)->is_done = true;
    }
}

// A suspect keeps the rows of its gravest verdict. Returns a suspect of the others, which may have no rows.
static struct ht_suspect_site split(struct ht_suspect_site *suspect, const double *bytes, const uint8_t *verdicts) {
    enum ht_verdict verdict = bytes[HT_GROWING] > 0 ? HT_GROWING : HT_UNSURE;
    verdict = bytes[verdict] > 0 ? verdict : HT_PLATEAU;
    double all = bytes[HT_GROWING] + bytes[HT_UNSURE] + bytes[HT_PLATEAU], share = all > 0 ? bytes[verdict] / all : 1;
    struct ht_suspect_site rest = *suspect;
    suspect->set = ht_row_set_where(row, rest.set, verdicts[row] == verdict || share > 0.9);
    suspect->verdict = verdict;
    suspect->is_replacement = verdict != HT_GROWING;
    rest.set = ht_row_set_after(rest.set, suspect->set);
    rest.verdict = verdict == HT_GROWING && bytes[HT_UNSURE] > bytes[HT_PLATEAU] ? HT_UNSURE : HT_PLATEAU;
    rest.is_replacement = true;
    if (rest.set.count) {
        suspect->bytes_per_second *= share;
        suspect->bytes_per_second_error *= sqrt(share);
        rest.bytes_per_second *= 1 - share;
    }
    return rest;
}

void ht_clear_replacements(const struct ht_inquiry *inquiry, ht_suspect_sites *suspects) {
    const struct ht_capture *capture = inquiry->lives.capture;
    ht_auto_free bool *has_image = ht_new(bool, capture->images.count);
    struct comparison comparison = {&inquiry->histories[HT_AXIS_WORK], inquiry->paths, has_image};
    ht_auto_vector part_list parts = {0};
    size_t count = suspects->count;
    for (size_t i = 0; i < count; i++) {
        const struct ht_suspect_site *suspect = &suspects->items[i];
        if (!(suspect->verdict == HT_GROWING || ht_is_notable_doubt(suspect)) ||
            !comparison.by_work->last_moves[ht_resident_row(capture, suspect->leader)])
            continue;
        ht_auto_vector ht_row_sets sets = ht_row_set_divide(suspect->set, ht_nearest_caller_of, (void *)inquiry);
        ht_vector_each (set, &sets)
            ht_vector_push(&parts, gain_of(&comparison, *set, i));
    }
    compare_by_processes(&comparison, &parts);
    ht_auto_free uint8_t *verdicts = ht_new(uint8_t, capture->rows.count);
    ht_auto_free double *bytes = ht_new(double, count *HT_VERDICT_COUNT);
    ht_vector_each (part, &parts) {
        // Resident memory can clear a site that has too few samples for a shape, but does not convict it.
        if (part->verdict == HT_GROWING)
            part->verdict = suspects->items[part->suspect].verdict;
        bytes[part->suspect * HT_VERDICT_COUNT + part->verdict] += part->bytes;
        for (size_t i = 0; i < part->set.count; i++)
            verdicts[part->set.rows[i]] = (uint8_t)part->verdict;
    }
    for (size_t i = 0; i < count; i++) {
        const double *own = &bytes[i * HT_VERDICT_COUNT];
        if (own[HT_UNSURE] + own[HT_PLATEAU] <= 0)
            continue;
        struct ht_suspect_site rest = split(&suspects->items[i], own, verdicts);
        if (rest.set.count)
            ht_vector_push(suspects, rest);
    }
}
