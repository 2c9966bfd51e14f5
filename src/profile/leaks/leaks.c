#include "profile/leaks/leaks.h"

#include "profile/groups.h"
#include "profile/leaks/finder.h"

// Rows that will make a site, if they turn out to be worth listing.
struct candidate {
    struct ht_row_set set;
    struct ht_row_set sibling; // The rest of its group.
    double weight;
};

struct judge {
    const struct ht_leak_search *search;
    struct ht_row_histories histories;
    struct ht_grouper grouper;
    struct ht_leak_finder finder;
    HT_VECTOR(struct candidate) growing, others;
};

static int64_t whole_bytes(double bytes) {
    return ht_whole(fmax(bytes, 0));
}

static double per_second(const struct judge *judge, double per_point) {
    return fmin(per_point * (HT_POINTS - 1) / ht_seconds(judge->histories.to_ns - judge->histories.from_ns), 0x1p56);
}

static double weight_of(struct ht_sketch sketch) {
    return fmax(sketch.last_bytes, sketch.mean_bytes);
}

// The stack of the row that grew the most from `since_point` on, or if that is 0, held the most.
static uint32_t main_node(const struct judge *judge, struct ht_row_set set, uint32_t since_point) {
    uint32_t best = set.rows[0];
    double most = -INFINITY;
    for (uint32_t *row = set.rows; row < set.rows + set.count; row++) {
        struct ht_sketch sketch = ht_sketch_of(&judge->histories, (struct ht_row_set){row, 1}, since_point);
        double weight = since_point ? sketch.late_bytes : weight_of(sketch);
        if (weight > most) {
            most = weight;
            best = *row;
        }
    }
    return judge->histories.capture->rows.items[best].node;
}

static uint32_t process_count_of(const struct ht_capture *capture, struct ht_row_set set) {
    ht_auto_map struct ht_map seen = {0};
    int64_t count = 0;
    for (size_t i = 0; i < set.count; i++) {
        uint32_t process = capture->images.items[capture->rows.items[set.rows[i]].image].process;
        if (!(*ht_map_insert(&seen, process))++)
            count = ht_plus(count, ht_process_count(&capture->processes.items[process]));
    }
    return (uint32_t)count;
}

static struct ht_site site_of(struct judge *judge, const struct candidate *candidate, bool is_growing) {
    struct ht_site_history history;
    ht_site_history_of(&judge->histories, candidate->set, &history);
    struct ht_trend trend = ht_trend_of(&history);
    // The site's growth may have been found to come at the cost of the rest of its group.
    if (trend.verdict == HT_GROWING && !is_growing)
        trend = (struct ht_trend){HT_PLATEAU};
    size_t last = history.first_point + history.point_count - 1;
    struct ht_site site = {
        .member = ht_leader_of_row(&judge->grouper, candidate->set.rows[0]),
        .verdict = trend.verdict,
        .amount = {{whole_bytes(history.bytes[last]), ht_max(history.last_blocks, 0)}, fmax(history.variance[last], 0)},
        .bytes_per_second = per_second(judge, trend.bytes_per_point),
        .bytes_per_second_error = per_second(judge, trend.error_per_point),
        .node = main_node(judge, candidate->set, is_growing ? trend.since_point + 1 : 0),
        .process_count = process_count_of(judge->histories.capture, candidate->set)};
    for (size_t point = 0; point <= last; point++) {
        int64_t bytes = whole_bytes(history.bytes[point]), *span = &site.history[point * HT_SITE_POINTS / HT_POINTS];
        *span = ht_max(*span, bytes);
        site.peak_bytes = ht_max(site.peak_bytes, bytes);
    }
    if (candidate->sibling.count) {
        const struct ht_call_path *own = &judge->finder.paths[site.node];
        const struct ht_call_path *other = &judge->finder.paths[main_node(judge, candidate->sibling, 0)];
        site.caller = own->line == other->line && own->caller != other->caller ? own->caller : 0;
    }
    return site;
}

static void classify_group(struct judge *judge, struct ht_row_set group) {
    struct ht_sketch sketch = ht_sketch_of(&judge->histories, group, 0);
    struct ht_row_set growing = {0};
    if (ht_may_be_growing(sketch)) {
        if (!judge->finder.paths)
            judge->finder.paths = ht_call_paths_of(judge->search->stacks);
        growing = ht_growing_rows(&judge->finder, group);
    }
    struct ht_row_set rest = ht_row_set_after(group, growing);
    if (growing.count) {
        ht_vector_push(&judge->growing, (struct candidate){growing, rest});
        sketch = ht_sketch_of(&judge->histories, rest, 0);
    }
    if (weight_of(sketch) >= 1)
        ht_vector_push(&judge->others, (struct candidate){rest, growing, weight_of(sketch)});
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

static void list_sites(struct judge *judge, struct ht_leaks *leaks) {
    ht_vector_each (candidate, &judge->growing) {
        struct ht_site site = site_of(judge, candidate, true);
        leaks->bytes_per_second += site.bytes_per_second;
        leaks->bytes_per_second_error = hypot(leaks->bytes_per_second_error, site.bytes_per_second_error);
        ht_vector_push(&leaks->sites, site);
    }
    ht_vector_sort(&leaks->sites, fastest_first);
    leaks->growing_count = leaks->sites.count;
    size_t listed = ht_min(judge->search->most_others, judge->others.count);
    if (listed)
        ht_vector_sort(&judge->others, heaviest_first);
    for (size_t i = 0; i < listed; i++)
        ht_vector_push(&leaks->sites, site_of(judge, &judge->others.items[i], false));
    leaks->unlisted_count = judge->others.count - listed;
}

// Reorders the rows, so the sites must have been listed.
static double diffuse_rate(const struct judge *judge, struct ht_row_set all) {
    struct ht_site_history history;
    ht_site_history_of(&judge->histories, ht_row_set_after(all, ht_row_set_marked(all, judge->finder.is_growing)),
                       &history);
    return per_second(judge, ht_trend_of(&history).bytes_per_point);
}

void ht_leaks_init(struct ht_leaks *leaks, const struct ht_leak_search *search) {
    const struct ht_capture *capture = search->stacks->places.capture;
    struct judge judge = {search, .finder = {&judge.histories, NULL, ht_new(bool, capture->rows.count)}};
    ht_row_histories_init(&judge.histories, capture, search->selection);
    ht_grouper_init(&judge.grouper, search->stacks, search->by);
    *leaks = (struct ht_leaks){
        .from_ns = judge.histories.from_ns, .to_ns = judge.histories.to_ns, .tick_count = judge.histories.tick_count};
    leaks->is_judged =
        leaks->to_ns - leaks->from_ns >= HT_LEAST_JUDGED_NS && leaks->tick_count >= HT_LEAST_JUDGED_TICKS;

    ht_auto_vector ht_ids rows = {0};
    ht_vector_reserve(&rows, capture->rows.count);
    for (uint32_t row = 1; leaks->is_judged && row < capture->rows.count; row++)
        if (judge.histories.last_moves[row] &&
            !(search->suppressions && search->suppressions[capture->rows.items[row].node]))
            ht_vector_push(&rows, row);
    ht_auto_vector ht_row_sets groups =
        ht_row_set_divide((struct ht_row_set){rows.items, rows.count}, leader_of, &judge.grouper);
    ht_vector_each (group, &groups)
        classify_group(&judge, *group);
    list_sites(&judge, leaks);
    if (groups.count > 1 && search->most_others)
        leaks->diffuse_bytes_per_second = diffuse_rate(&judge, (struct ht_row_set){rows.items, rows.count});

    ht_vector_free(&judge.growing);
    ht_vector_free(&judge.others);
    free((void *)judge.finder.paths);
    free(judge.finder.is_growing);
    ht_grouper_deinit(&judge.grouper);
    ht_row_histories_deinit(&judge.histories);
}

void ht_leaks_deinit(struct ht_leaks *leaks) {
    ht_vector_free(&leaks->sites);
}
