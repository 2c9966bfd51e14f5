#include "capture/rss_scans.h"

#include "base/search.h"

int64_t ht_rss_scan_bytes(const struct ht_rss_scan *scan) {
    int64_t bytes = 0;
    for (size_t part = 0; part < HT_PART_COUNT; part++)
        bytes = ht_plus(bytes, scan->parts[part]);
    return bytes;
}

int64_t ht_rss_scan_fullness(const struct ht_rss_scan *scan) {
    return ht_plus(ht_rss_scan_bytes(scan), scan->parts[HT_PART_HEAP] / 32);
}

void ht_rss_scan_sweep_init(struct ht_rss_scan_sweep *sweep, const struct ht_capture *capture, const bool *has_image) {
    *sweep =
        (struct ht_rss_scan_sweep){capture, has_image, .next = 1, .places = ht_new(uint32_t, capture->images.count)};
    ht_vector_reserve(&sweep->standing, 1);
}

void ht_rss_scan_sweep_deinit(struct ht_rss_scan_sweep *sweep) {
    ht_vector_free(&sweep->standing);
    free(sweep->places);
}

void ht_rss_scan_sweep_drop_gone(struct ht_rss_scan_sweep *sweep, int64_t time_ns) {
    size_t kept = 0;
    ht_vector_each (id, &sweep->standing) {
        const struct ht_rss_scan *scan = &sweep->capture->scans.items[*id];
        const struct ht_image *image = &sweep->capture->images.items[scan->image];
        bool stays = !image->left_early || image->end_ns >= time_ns || scan->time_ns >= time_ns;
        if (stays)
            sweep->standing.items[kept++] = *id;
        sweep->places[scan->image] = stays ? (uint32_t)kept : 0;
    }
    sweep->standing.count = kept;
}

bool ht_rss_scan_sweep_next(struct ht_rss_scan_sweep *sweep, int64_t limit_ns) {
    bool has_moved = false;
    for (; sweep->next < sweep->capture->scans.count; sweep->next++) {
        const struct ht_rss_scan *scan = &sweep->capture->scans.items[sweep->next];
        if (scan->time_ns > limit_ns || (has_moved && scan->time_ns != sweep->time_ns))
            break;
        if (sweep->has_image && !sweep->has_image[scan->image])
            continue;
        uint32_t *place = &sweep->places[scan->image];
        *place = *place ? *place : (uint32_t)ht_vector_push(&sweep->standing, 0) + 1;
        sweep->standing.items[*place - 1] = (uint32_t)sweep->next;
        sweep->time_ns = scan->time_ns;
        has_moved = true;
    }
    if (has_moved)
        ht_rss_scan_sweep_drop_gone(sweep, sweep->time_ns);
    return has_moved;
}

// Each process has counted in full the pages that it shares. A forked child has put what it inherited under shared
// memory.
static void count_shared_pages_once(int64_t *parts, int64_t shared_bytes, int64_t shared_file_bytes) {
    static const enum ht_part order[] = {HT_PART_SHARED, HT_PART_REST,      HT_PART_STACKS,
                                         HT_PART_ARENAS, HT_PART_ALLOCATOR, HT_PART_HEAP};
    int64_t anonymous_bytes = ht_minus(shared_bytes, shared_file_bytes);
    ht_take_up_to(&parts[HT_PART_FILES], shared_file_bytes);
    for (size_t i = 0; i < HT_COUNT(order); i++)
        anonymous_bytes -= ht_take_up_to(&parts[order[i]], anonymous_bytes);
}

// The most that the kernel said of the whole tree at the tick of the sweep's latest RSS scan.
static int64_t kernel_bytes(const struct ht_rss_scan_sweep *sweep) {
    const struct ht_tick *ticks = sweep->capture->ticks.items;
    size_t count = sweep->capture->ticks.count,
           tick = ht_first_where(at, 1, count, ticks[at].usage.time_ns >= sweep->time_ns);
    int64_t bytes = tick < count ? ticks[tick].usage.resident_high_bytes : 0;
    return bytes > 0 ? bytes : INT64_MAX;
}

// The standing RSS scans are of different moments, and so may add up to more than was ever resident at once.
static void scale_down_to(struct ht_rss_scan *sum, int64_t most_bytes) {
    double bytes = 0;
    for (size_t part = 0; part < HT_PART_COUNT; part++)
        bytes += (double)ht_max(sum->parts[part], 0);
    for (size_t part = 0; bytes > (double)most_bytes && part < HT_PART_COUNT; part++)
        sum->parts[part] =
            (int64_t)((double)ht_max(sum->parts[part], 0) / bytes * (double)ht_min(most_bytes, INT64_MAX / 2));
}

struct ht_rss_scan ht_rss_scan_sweep_sum(const struct ht_rss_scan_sweep *sweep) {
    struct ht_rss_scan sum = {0};
    int64_t most_file_bytes = 0;
    ht_vector_each (id, &sweep->standing) {
        const struct ht_rss_scan *scan = &sweep->capture->scans.items[*id];
        for (size_t part = 0; part < HT_PART_COUNT; part++)
            sum.parts[part] = ht_plus(sum.parts[part], scan->parts[part]);
        sum.time_ns = ht_max(sum.time_ns, scan->time_ns);
        sum.untouched_bytes = ht_plus(sum.untouched_bytes, scan->untouched_bytes);
        sum.mapped_file_bytes = ht_max(sum.mapped_file_bytes, scan->mapped_file_bytes);
        sum.shared_bytes = ht_plus(sum.shared_bytes, scan->shared_bytes);
        sum.shared_file_bytes = ht_plus(sum.shared_file_bytes, scan->shared_file_bytes);
        most_file_bytes = ht_max(most_file_bytes, scan->parts[HT_PART_FILES]);
    }
    if (sweep->standing.count > 1)
        count_shared_pages_once(sum.parts, sum.shared_bytes, sum.shared_file_bytes);
    // Programs outside the tree share its libraries too.
    int64_t most_bytes = kernel_bytes(sweep), room_bytes = ht_minus(most_bytes, ht_rss_scan_bytes(&sum));
    sum.parts[HT_PART_FILES] =
        ht_max(sum.parts[HT_PART_FILES], ht_min(most_file_bytes, ht_plus(sum.parts[HT_PART_FILES], room_bytes)));
    scale_down_to(&sum, most_bytes);
    return sum;
}

int64_t ht_rss_scan_sweep_fullness(const struct ht_rss_scan_sweep *sweep) {
    int64_t sum = 0, largest = 0, heap_bytes = 0, most_bytes = kernel_bytes(sweep);
    ht_vector_each (id, &sweep->standing) {
        const struct ht_rss_scan *scan = &sweep->capture->scans.items[*id];
        int64_t bytes = ht_rss_scan_fullness(scan);
        sum = ht_plus(sum, ht_minus(bytes, scan->shared_bytes));
        largest = ht_max(largest, bytes);
        heap_bytes = ht_plus(heap_bytes, scan->parts[HT_PART_HEAP]);
    }
    return ht_min(ht_max(sum, largest),
                  ht_plus(ht_min(most_bytes, INT64_MAX / 2), ht_min(heap_bytes, most_bytes) / 32));
}

int64_t ht_fullest_rss_scan_ns(const struct ht_capture *capture, const bool *has_image, int64_t from_ns,
                               int64_t to_ns) {
    struct ht_rss_scan_sweep sweep;
    int64_t most = 0, time_ns = 0;
    for (ht_rss_scan_sweep_init(&sweep, capture, has_image); ht_rss_scan_sweep_next(&sweep, to_ns);) {
        int64_t fullness = ht_rss_scan_sweep_fullness(&sweep);
        if (sweep.time_ns >= from_ns && fullness >= most) {
            most = fullness;
            time_ns = sweep.time_ns;
        }
    }
    ht_rss_scan_sweep_deinit(&sweep);
    return time_ns;
}

typedef HT_VECTOR(struct ht_rss_scan) rss_scan_list;

// An RSS scan of one process is kept as it is, with its share in pages of processes outside the fold.
static void add_sum(rss_scan_list *sums, const struct ht_rss_scan_sweep *sweep, uint32_t fold, int64_t time_ns) {
    struct ht_rss_scan sum = ht_rss_scan_sweep_sum(sweep);
    sum.image = fold;
    sum.time_ns = time_ns;
    if (sweep->standing.count > 1)
        sum.shared_bytes = sum.shared_file_bytes = 0;
    ht_vector_push(sums, sum);
}

static int earliest_first(const void *a, const void *b) {
    return ht_order(*(const int64_t *)a, *(const int64_t *)b);
}

static void sum_members(const struct ht_capture *capture, const uint32_t *new_images, uint32_t fold,
                        rss_scan_list *sums) {
    ht_auto_free bool *is_member = ht_new(bool, capture->images.count);
    ht_auto_vector HT_VECTOR(int64_t) ends_ns = {0};
    for (size_t id = 1; id < capture->images.count; id++) {
        is_member[id] = new_images[id] == fold;
        if (is_member[id] && capture->images.items[id].left_early)
            ht_vector_push(&ends_ns, capture->images.items[id].end_ns);
    }
    ht_vector_push(&ends_ns, INT64_MAX);
    ht_vector_sort(&ends_ns, earliest_first);
    struct ht_rss_scan_sweep sweep;
    ht_rss_scan_sweep_init(&sweep, capture, is_member);
    ht_vector_each (end_ns, &ends_ns) {
        while (ht_rss_scan_sweep_next(&sweep, *end_ns))
            add_sum(sums, &sweep, fold, sweep.time_ns);
        size_t standing = sweep.standing.count;
        ht_rss_scan_sweep_drop_gone(&sweep, ht_plus(*end_ns, 1));
        if (sweep.standing.count < standing)
            add_sum(sums, &sweep, fold, ht_plus(*end_ns, 1));
    }
    ht_rss_scan_sweep_deinit(&sweep);
}

// Of two sums at one time, the one that was made later stays the later.
static int by_time(const void *a, const void *b, void *context) {
    const struct ht_rss_scan *scans = context;
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return ht_order(scans[first].time_ns, scans[second].time_ns) ?: ht_order(first, second);
}

void ht_fold_rss_scans(struct ht_capture *capture, const uint32_t *new_images, size_t first_fold) {
    ht_auto_vector rss_scan_list all = {0};
    for (size_t id = 1; id < capture->scans.count; id++)
        if (new_images[capture->scans.items[id].image] < first_fold)
            ht_vector_push(&all, capture->scans.items[id]);
    for (size_t fold = first_fold; fold < capture->images.count; fold++)
        sum_members(capture, new_images, (uint32_t)fold, &all);
    ht_auto_free uint32_t *order = ht_new(uint32_t, all.count);
    for (uint32_t i = 0; i < all.count; i++)
        order[i] = i;
    qsort_r(order, all.count, sizeof *order, by_time, all.items);
    ht_vector_resize(&capture->scans, all.count + 1);
    for (size_t i = 0; i < all.count; i++)
        capture->scans.items[i + 1] = all.items[order[i]];
}
