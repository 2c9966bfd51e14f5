#include "profile/leaks/leaks.h"

#include "profile/leaks/suspects.h"

// Rows that will make a site, if they turn out to be worth listing.
struct candidate {
    struct ht_row_set set;
    struct ht_row_set sibling; // Other rows of its group, which make a site too.
    const struct ht_suspect_site *suspect;
    double weight;
};

struct listing {
    const struct ht_inquiry *inquiry;
    struct ht_grouper *grouper;
    HT_VECTOR(struct candidate) others;
};

static int64_t whole_bytes(double bytes) {
    return ht_whole(fmax(bytes, 0));
}

static double weight_of(struct ht_sketch sketch) {
    return fmax(sketch.last_bytes, sketch.mean_bytes);
}

// The stack of the row that grew the most from `since_point` on, or if that is 0, held the most.
static uint32_t main_node(const struct ht_row_histories *histories, struct ht_row_set set, uint32_t since_point) {
    uint32_t best = set.rows[0];
    double most = -INFINITY;
    for (uint32_t *row = set.rows; row < set.rows + set.count; row++) {
        struct ht_sketch sketch = ht_sketch_of(histories, (struct ht_row_set){row, 1}, since_point);
        double weight = since_point ? sketch.late_bytes : weight_of(sketch);
        if (weight > most) {
            most = weight;
            best = *row;
        }
    }
    return histories->capture->rows.items[best].node;
}

static uint32_t process_count_of(const struct ht_capture *capture, struct ht_row_set set) {
    ht_auto_map struct ht_map seen = {0};
    int64_t count = 0;
    for (size_t i = 0; i < set.count; i++) {
        uint32_t process = capture->images.items[ht_image_of_row(capture, set.rows[i])].process;
        if (!(*ht_map_insert(&seen, process))++)
            count = ht_plus(count, ht_process_count(&capture->processes.items[process]));
    }
    return (uint32_t)count;
}

// All but the site's place and its stack.
static struct ht_site measure(const struct ht_inquiry *inquiry, struct ht_row_set set,
                              const struct ht_suspect_site *suspect) {
    struct ht_site_history history;
    ht_site_history_of(&inquiry->histories[HT_AXIS_TIME], set, &history);
    size_t last = history.first_point + history.point_count - 1;
    struct ht_site site = {
        .amount = {{.bytes = whole_bytes(history.bytes[last]), .blocks = ht_max(history.last_blocks, 0)},
                   fmax(history.variance[last], 0)},
        .process_count = process_count_of(inquiry->lives.capture, set)};
    for (size_t point = 0; point <= last; point++) {
        int64_t bytes = whole_bytes(history.bytes[point]), *span = &site.history[point * HT_SITE_POINTS / HT_POINTS];
        *span = ht_max(*span, bytes);
        site.peak_bytes = ht_max(site.peak_bytes, bytes);
    }
    // Rows that rise without being a suspect did so at the cost of the rest of their group, or in a young worker.
    if (!suspect) {
        site.verdict = ht_trend_of(&history).verdict == HT_STEADY ? HT_STEADY : HT_PLATEAU;
        return site;
    }
    site.verdict = suspect->verdict;
    site.is_replacement = suspect->is_replacement;
    if (site.verdict == HT_GROWING || site.verdict == HT_UNSURE) {
        site.bytes_per_second = suspect->bytes_per_second;
        site.bytes_per_second_error = suspect->bytes_per_second_error;
    }
    if (site.verdict == HT_GROWING) {
        struct ht_workers workers = ht_count_workers(&inquiry->histories[HT_AXIS_WORK], set);
        site.worker_count = workers.count;
        site.growing_worker_count = workers.growing_count;
    }
    return site;
}

static struct ht_site site_of(const struct listing *listing, const struct candidate *candidate) {
    const struct ht_inquiry *inquiry = listing->inquiry;
    const struct ht_suspect_site *suspect = candidate->suspect;
    const struct ht_row_histories *by_time = &inquiry->histories[HT_AXIS_TIME];
    struct ht_site site = measure(inquiry, candidate->set, suspect);
    site.member = ht_leader_of_row(listing->grouper, candidate->set.rows[0]);
    site.node = suspect ? main_node(&inquiry->histories[suspect->axis], candidate->set, suspect->since_point + 1)
                        : main_node(by_time, candidate->set, 0);
    if (site.verdict == HT_GROWING || (site.verdict == HT_UNSURE && site.is_replacement))
        site.callers = ht_leak_callers_of(inquiry, suspect);
    if (site.verdict == HT_GROWING)
        site.tags = ht_leak_tags_of(inquiry, suspect);
    for (size_t i = 0; site.verdict == HT_GROWING && i < candidate->set.count; i++)
        ht_vector_push(&site.rows, candidate->set.rows[i]);
    if (candidate->sibling.count && site.callers.count < 2) {
        const struct ht_call_path *own = &inquiry->paths[site.node];
        const struct ht_call_path *other = &inquiry->paths[main_node(by_time, candidate->sibling, 0)];
        site.caller = own->line == other->line && own->caller != other->caller ? own->caller : 0;
    }
    return site;
}

static uint64_t leader_of(void *grouper, uint32_t row) {
    return ht_leader_of_row(grouper, row);
}

static int heaviest_first(const void *a, const void *b) {
    const struct candidate *first = a, *second = b;
    return first->weight != second->weight ? ht_order(second->weight, first->weight)
                                           : ht_order(first->set.rows, second->set.rows);
}

static int fastest_first(const void *a, const void *b) {
    const struct ht_site *first = a, *second = b;
    int order = ht_order(second->bytes_per_second, first->bytes_per_second);
    return order ? order : ht_order(first->member, second->member);
}

static void add_candidate(struct listing *listing, struct ht_leaks *leaks, struct candidate candidate) {
    const struct ht_suspect_site *suspect = candidate.suspect;
    if (suspect && suspect->verdict == HT_GROWING) {
        leaks->bytes_per_second += suspect->bytes_per_second;
        leaks->bytes_per_second_error = hypot(leaks->bytes_per_second_error, suspect->bytes_per_second_error);
        ht_vector_push(&leaks->sites, site_of(listing, &candidate));
        return;
    }
    if (ht_is_notable_doubt(suspect)) {
        leaks->unsure_count++;
        leaks->unsure_bytes_per_second += fmax(suspect->bytes_per_second - 2 * suspect->bytes_per_second_error, 0);
    }
    leaks->replacement_count += suspect && suspect->is_replacement && suspect->verdict != HT_UNSURE;
    leaks->has_echo |= ht_is_notable_doubt(suspect) && suspect->is_echo;
    leaks->has_unsure_replacement |= ht_is_notable_doubt(suspect) && suspect->is_replacement;
    candidate.weight = weight_of(ht_sketch_of(&listing->inquiry->histories[HT_AXIS_TIME], candidate.set, 0));
    if (candidate.weight >= 1 || suspect)
        ht_vector_push(&listing->others, candidate);
}

static int by_position(const void *a, const void *b) {
    return ht_order(((const struct ht_suspect_site *)a)->set.rows, ((const struct ht_suspect_site *)b)->set.rows);
}

// The suspects of a group lie at its start, one after another.
static void add_candidates(struct listing *listing, struct ht_leaks *leaks, const ht_row_sets *groups,
                           ht_suspect_sites *suspects) {
    ht_vector_sort(suspects, by_position);
    size_t next = 0;
    ht_vector_each (group, groups) {
        struct ht_row_set rest = *group, first = {0};
        for (; next < suspects->count && suspects->items[next].set.rows < group->rows + group->count; next++) {
            const struct ht_suspect_site *suspect = &suspects->items[next];
            rest = ht_row_set_after(rest, suspect->set);
            add_candidate(listing, leaks, (struct candidate){suspect->set, first.count ? first : rest, suspect});
            first = first.count ? first : suspect->set;
        }
        add_candidate(listing, leaks, (struct candidate){rest, first});
    }
}

static void list_others(struct listing *listing, struct ht_leaks *leaks, size_t most) {
    if (most)
        ht_vector_sort(&listing->others, heaviest_first);
    for (size_t i = 0, unsure_count = 0; most && i < listing->others.count; i++)
        if ((ht_is_notable_doubt(listing->others.items[i].suspect) && unsure_count++ < most) || i < most)
            ht_vector_push(&leaks->sites, site_of(listing, &listing->others.items[i]));
    leaks->unlisted_count = listing->others.count - (leaks->sites.count - leaks->growing_count);
}

// A group that makes this share of the whole rise shows its own shape, as a stage of a job does.
#define LEAST_DISTINCT_SHARE 0.125

// Reorders the rows, so the sites must have been listed.
static double diffuse_rate(const struct ht_inquiry *inquiry, struct ht_row_set all, const ht_row_sets *groups,
                           const ht_suspect_sites *suspects) {
    const struct ht_row_histories *by_time = &inquiry->histories[HT_AXIS_TIME];
    ht_auto_free bool *is_distinct = ht_new(bool, inquiry->lives.capture->rows.count);
    double least = LEAST_DISTINCT_SHARE * ht_sketch_of(by_time, all, HT_POINTS / 8).late_bytes;
    ht_vector_each (group, groups)
        if (ht_sketch_of(by_time, *group, HT_POINTS / 8).late_bytes >= least)
            for (size_t i = 0; i < group->count; i++)
                is_distinct[group->rows[i]] = true;
    ht_vector_each (suspect, suspects)
        for (size_t i = 0; i < suspect->set.count; i++)
            is_distinct[suspect->set.rows[i]] =
                suspect->verdict != HT_UNSURE || suspect->is_replacement || suspect->is_echo;
    struct ht_site_history history;
    ht_site_history_of(by_time, ht_row_set_where(row, all, !is_distinct[row] && !ht_is_import(inquiry, row)), &history);
    struct ht_trend trend = ht_trend_of(&history);
    return trend.verdict == HT_GROWING ? ht_per_second(&inquiry->lives, trend.bytes_per_point) : 0;
}

static void add_resident(struct ht_leaks *leaks, struct ht_inquiry *inquiry, const ht_row_sets *groups,
                         struct ht_row_set suppressed, const ht_suspect_sites *suspects) {
    ht_auto_vector ht_ids rows = {0};
    struct ht_suspect_site suspect = ht_unexplained_growth(inquiry, groups, suppressed, suspects, &rows);
    if (!suspect.set.count)
        return;
    leaks->has_unexplained = true;
    leaks->unexplained = measure(inquiry, suspect.set, &suspect);
    leaks->unexplained_part = ht_growing_part(inquiry, &suspect, leaks->growing_count);
    leaks->bytes_per_second += suspect.bytes_per_second;
    leaks->bytes_per_second_error = hypot(leaks->bytes_per_second_error, suspect.bytes_per_second_error);
}

// As when a shell runs a short program, and then sleeps.
static bool is_work_too_short(const struct ht_lives *lives, const struct ht_selection *selection) {
    int64_t peak_bytes[2] = {0};
    double short_s = 0;
    for (uint32_t id = 1; id < lives->capture->images.count; id++) {
        const struct ht_life *life = &lives->items[id];
        if (!ht_selection_has_image(selection, lives->capture, id) || life->to_ns == life->from_ns)
            continue;
        bool is_long = life->count == 1 && life->to_ns - life->from_ns >= HT_LEAST_JUDGED_NS;
        peak_bytes[is_long] = ht_max(peak_bytes[is_long], lives->capture->images.items[id].peak_bytes);
        short_s += is_long ? 0 : (double)life->count * life->work_s;
    }
    return peak_bytes[false] / 16 > ht_max(peak_bytes[true], 16 * (int64_t)HT_KIB) &&
           short_s < ht_seconds(HT_LEAST_JUDGED_NS);
}

// A worker's copies of its parent's pages cannot outgrow those, and every forked Python makes a few.
static bool is_judged(const struct ht_inquiry *inquiry, uint32_t row) {
    const struct ht_row_histories *by_time = &inquiry->histories[HT_AXIS_TIME];
    const struct ht_row *record = &by_time->capture->rows.items[row];
    if (!by_time->last_moves[row] && !inquiry->histories[HT_AXIS_WORK].last_moves[row])
        return false;
    return record->total.bytes || !ht_row_is_copy(by_time->capture, record) ||
           ht_sketch_of(by_time, (struct ht_row_set){&row, 1}, 0).last_bytes >= 8.0 * HT_MIB;
}

static void judge(struct ht_leaks *leaks, struct ht_inquiry *inquiry, const struct ht_leak_search *search) {
    const struct ht_capture *capture = inquiry->lives.capture;
    ht_auto_vector ht_ids rows = {0};
    ht_vector_reserve(&rows, capture->rows.count);
    for (uint32_t row = 1; row < capture->rows.count; row++)
        if (is_judged(inquiry, row))
            ht_vector_push(&rows, row);
    struct ht_row_set all = {rows.items, rows.count};
    struct ht_row_set shown =
        ht_row_set_where(row, all, !search->suppressions || !search->suppressions[capture->rows.items[row].node]);
    HT_AUTO_GROUPER struct ht_grouper grouper;
    ht_grouper_init(&grouper, search->stacks, search->by);
    ht_auto_vector ht_row_sets groups = ht_row_set_divide(shown, leader_of, &grouper);

    ht_auto_vector ht_suspect_sites suspects = {0};
    ht_vector_each (group, &groups) {
        struct ht_suspect_site suspect = ht_suspect_in(inquiry, *group);
        if (suspect.set.count)
            ht_vector_push(&suspects, suspect);
    }
    ht_clear_loads(inquiry, &suspects);
    if (ht_capture_run(capture)->was_attached)
        ht_clear_replacements(inquiry, &suspects);
    ht_doubt_echoes(inquiry, &suspects);

    struct listing listing = {inquiry, &grouper};
    add_candidates(&listing, leaks, &groups, &suspects);
    ht_vector_sort(&leaks->sites, fastest_first);
    leaks->growing_count = leaks->sites.count;
    list_others(&listing, leaks, search->most_others);
    ht_vector_free(&listing.others);
    add_resident(leaks, inquiry, &groups, ht_row_set_after(all, shown), &suspects);
    if (groups.count > 1 && search->most_others)
        leaks->diffuse_bytes_per_second = diffuse_rate(inquiry, shown, &groups, &suspects);
}

void ht_leaks_init(struct ht_leaks *leaks, const struct ht_leak_search *search) {
    struct ht_inquiry inquiry = {search->stacks};
    const struct ht_lives *lives = &inquiry.lives;
    ht_lives_init(&inquiry.lives, search->stacks->places.capture, search->selection);
    *leaks = (struct ht_leaks){.from_ns = lives->from_ns, .to_ns = lives->to_ns, .tick_count = lives->tick_count};
    if (leaks->to_ns - leaks->from_ns >= HT_LEAST_JUDGED_NS && leaks->tick_count >= HT_LEAST_JUDGED_TICKS) {
        leaks->is_work_too_short = is_work_too_short(lives, search->selection);
        leaks->is_judged = !leaks->is_work_too_short;
    }
    for (const struct ht_life *life = lives->items + 1; life < lives->items + lives->capture->images.count; life++) {
        struct ht_effort effort = ht_effort_between(lives, life, life->from_ns, life->to_ns);
        leaks->has_worked |= effort.allocated_bytes > 0 || effort.cpu_s > effort.seconds / 500;
    }
    if (leaks->is_judged) {
        ht_inquiry_begin(&inquiry, search->selection);
        judge(leaks, &inquiry, search);
        ht_inquiry_end(&inquiry);
    }
    ht_lives_deinit(&inquiry.lives);
}

void ht_leaks_deinit(struct ht_leaks *leaks) {
    ht_vector_each (site, &leaks->sites)
        ht_vectors_free(&site->callers, &site->tags, &site->rows);
    ht_vector_free(&leaks->sites);
}
