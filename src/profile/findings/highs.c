#include "profile/findings/highs.h"

#include "capture/timeline.h"
#include "profile/series.h"

// A stage begins when this much of the last one's peak has been freed, and this much of the heap is new since then.
#define STAGE_FREED_SHARE (1.0 / 3)
#define STAGE_NEW_SHARE 0.25
#define LEAST_STAGE_SHARE 0.2
#define LEAST_STAGE_BYTES ((int64_t)(4 * HT_MIB))

// A tick's rows stand for a high that is this little above them, and fit resident memory that is this little below.
#define SLACK_SHARE 0.1

// A block with less than this resident is taken for a reservation, and not for one that is being filled.
#define LEAST_FILLED_BYTES ((int64_t)HT_MIB)

// A loop has a stage in each turn. Naming one takes a pass over all groups, so only the highest are named.
enum { MOST_NAMED_STAGES = 64 };

struct row_state {
    int64_t signed_bytes; // Live, less untouched. That is known only from scan to scan, so this can be negative.
    int64_t untouched_bytes;
    uint32_t leader, next_of_image;
};

struct group_state {
    int64_t bytes;
    int64_t low_bytes; // The least since the replay's mark, if `mark` is that; otherwise `bytes` has not changed since.
    uint32_t mark, detail_number;
};

// An RSS scan may catch a block while it is being filled. Until the next scan, that row gets what resident memory gains
// beyond all rows.
struct filling {
    uint32_t row;
    int64_t other_bytes;  // What was resident beside the rows at the scan.
    int64_t filled_bytes; // What the row has been given since.
};

struct replay {
    const struct ht_capture *capture;
    const struct ht_selection *selection;
    enum ht_view view;
    bool *is_selected;
    struct row_state *rows;
    struct group_state *groups; // For each leader, and then one for the rows that only balance the samples.
    size_t group_count;
    uint32_t *first_rows; // For each image.
    ht_ids leavers;       // The images that left early, the last first.
    ht_usage_series usage;
    size_t tick, step, scan, next_usage;

    // As of the tick.
    struct ht_usage now;
    int64_t bytes, file_bytes;
    struct filling filling;
    int64_t freed_bytes; // Of what the groups held at the mark.
    uint32_t mark;
    int64_t *ceilings; // For each row with details, the most that it can have held since the tick before.
};

static void replay_init(struct replay *replay, const struct ht_ranking *ranking, const struct ht_query *query,
                        struct ht_grouper *grouper) {
    const struct ht_capture *capture = query->capture;
    *replay = (struct replay){capture,
                              &query->selection,
                              query->selection.view,
                              ht_selection_rows(&query->selection, capture),
                              ht_new(struct row_state, capture->rows.count),
                              ht_new(struct group_state, grouper->member_count + 1),
                              grouper->member_count,
                              ht_new(uint32_t, capture->images.count),
                              .usage = ht_usage_series_of(capture, &query->selection),
                              .ceilings = ht_new(int64_t, ranking->detail_count + 1)};
    for (uint32_t id = 1; id < capture->rows.count; id++) {
        const struct ht_row *row = &capture->rows.items[id];
        uint32_t leader = ht_row_is_balancing(row) ? (uint32_t)grouper->member_count : ht_leader_of_row(grouper, id);
        replay->rows[id] = (struct row_state){.leader = leader, replay->first_rows[row->image]};
        replay->first_rows[row->image] = id;
    }
    for (uint32_t i = 0; i < ranking->detail_count; i++)
        replay->groups[ht_leader_of_member(grouper, ranking->groups.items[i].member)].detail_number = i + 1;
    replay->leavers = ht_early_leavers(capture);
}

static void replay_deinit(struct replay *replay) {
    free(replay->is_selected);
    free(replay->rows);
    free(replay->groups);
    free(replay->first_rows);
    free(replay->ceilings);
    ht_vector_free(&replay->leavers);
    ht_vector_free(&replay->usage);
}

static int64_t low_of(const struct replay *replay, const struct group_state *group) {
    return group->mark == replay->mark ? group->low_bytes : group->bytes;
}

static void move_row(struct replay *replay, uint32_t id, int64_t change) {
    struct row_state *row = &replay->rows[id];
    if (!replay->is_selected[id])
        return;
    struct group_state *group = &replay->groups[row->leader];
    int64_t before = row->signed_bytes, low_bytes = low_of(replay, group);
    row->signed_bytes = ht_plus(before, change);
    if (row->leader < replay->group_count)
        change = ht_minus(ht_max(row->signed_bytes, 0), ht_max(before, 0));
    group->bytes = ht_plus(group->bytes, change);
    group->low_bytes = ht_min(low_bytes, group->bytes);
    group->mark = replay->mark;
    replay->bytes = ht_plus(replay->bytes, change);
    if (row->leader < replay->group_count)
        replay->freed_bytes = ht_plus(replay->freed_bytes, ht_minus(low_bytes, group->low_bytes));
}

static void set_mark(struct replay *replay) {
    replay->mark++;
    replay->freed_bytes = 0;
}

static void take_leavers(struct replay *replay, int64_t time_ns) {
    for (; replay->leavers.count; replay->leavers.count--) {
        uint32_t image = replay->leavers.items[replay->leavers.count - 1];
        if (replay->capture->images.items[image].end_ns >= time_ns)
            return;
        for (uint32_t row = replay->first_rows[image]; row; row = replay->rows[row].next_of_image) {
            move_row(replay, row, ht_minus(0, replay->rows[row].signed_bytes));
            replay->is_selected[row] = false;
        }
    }
}

static void fill(struct replay *replay, int64_t bytes) {
    move_row(replay, replay->filling.row, ht_minus(bytes, replay->filling.filled_bytes));
    replay->filling.filled_bytes = bytes;
}

static void take_step(struct replay *replay, const struct ht_step *step) {
    struct row_state *row = &replay->rows[step->row];
    bool is_untouched = step->series == HT_SERIES_UNTOUCHED;
    move_row(replay, step->row, is_untouched ? ht_minus(0, step->change.bytes) : step->change.bytes);
    row->untouched_bytes = ht_plus(row->untouched_bytes, is_untouched ? step->change.bytes : 0);
    if (is_untouched && replay->is_selected[step->row] && row->signed_bytes >= LEAST_FILLED_BYTES &&
        row->untouched_bytes > replay->rows[replay->filling.row].untouched_bytes)
        replay->filling.row = step->row;
}

static void take_scans(struct replay *replay, int64_t time_ns) {
    const struct ht_capture *capture = replay->capture;
    bool has_scan = false;
    for (; replay->scan < capture->scans.count && capture->scans.items[replay->scan].time_ns <= time_ns;
         replay->scan++) {
        const struct ht_rss_scan *scan = &capture->scans.items[replay->scan];
        if (scan->image && ht_selection_has_image(replay->selection, capture, scan->image)) {
            replay->file_bytes = scan->parts[HT_PART_FILES];
            has_scan = true;
        }
    }
    if (has_scan) {
        fill(replay, 0);
        replay->filling.row = 0;
    }
    for (; replay->step < capture->steps.count && capture->steps.items[replay->step].time_ns <= time_ns; replay->step++)
        if (ht_view_has_series(replay->view, capture->steps.items[replay->step].series))
            take_step(replay, &capture->steps.items[replay->step]);
    struct filling *filling = &replay->filling;
    int64_t other_bytes = ht_minus(replay->now.resident_bytes, ht_minus(replay->bytes, filling->filled_bytes));
    filling->other_bytes = has_scan ? other_bytes : filling->other_bytes;
    const struct row_state *row = &replay->rows[filling->row];
    // A row that has been freed is below 0, and has nothing to fill.
    int64_t room = ht_minus(row->signed_bytes, filling->filled_bytes) > 0 ? row->untouched_bytes : 0;
    fill(replay, ht_max(ht_min(ht_minus(other_bytes, filling->other_bytes), room), 0));
}

static void take_usage(struct replay *replay, int64_t time_ns) {
    replay->now.heap_high_bytes = replay->now.heap_bytes;
    replay->now.resident_high_bytes = replay->now.resident_bytes;
    while (replay->next_usage < replay->usage.count && replay->usage.items[replay->next_usage].time_ns <= time_ns)
        replay->now = replay->usage.items[replay->next_usage++];
    replay->now.time_ns = time_ns;
}

// Returns false after the last tick.
static bool advance(struct replay *replay) {
    if (++replay->tick >= replay->capture->ticks.count)
        return false;
    int64_t time_ns = ht_tick_ns(replay->capture, replay->tick);
    for (struct ht_change_cursor at = ht_timeline_changes(replay->capture, replay->tick); ht_timeline_next(&at);) {
        int64_t *ceiling = &replay->ceilings[replay->groups[replay->rows[at.change.row].leader].detail_number];
        *ceiling = ht_plus(*ceiling, replay->is_selected[at.change.row] ? at.change.total.bytes : 0);
        move_row(replay, at.change.row, at.change.live.bytes);
    }
    take_leavers(replay, time_ns);
    take_usage(replay, time_ns);
    if (replay->view == HT_VIEW_RESIDENT)
        take_scans(replay, time_ns);
    return true;
}

// What was allocated since the last RSS scan may be untouched. If so much is that the kernel counts less, the rows do
// not say what was resident.
static bool is_credible(const struct replay *replay, int64_t bytes) {
    double room =
        (double)ht_max(replay->now.resident_high_bytes, replay->now.resident_bytes) - (double)replay->file_bytes;
    return ht_selection_has_time(replay->selection, replay->now.time_ns) &&
           (replay->view != HT_VIEW_RESIDENT || (double)bytes <= (1 + SLACK_SHARE) * room);
}

typedef HT_VECTOR(struct ht_high) highs;

static void follow_stages(struct replay *replay, highs *stages, int64_t least_bytes) {
    struct ht_high here = {replay->now.time_ns, replay->bytes};
    struct ht_high *last = stages->count ? &stages->items[stages->count - 1] : NULL;
    if (here.bytes < least_bytes)
        return;
    if (!last ||
        (ht_share(replay->freed_bytes, last->bytes) >= STAGE_FREED_SHARE &&
         ht_share(ht_minus(here.bytes, ht_minus(last->bytes, replay->freed_bytes)), here.bytes) >= STAGE_NEW_SHARE))
        ht_vector_push(stages, here);
    else if (here.bytes > last->bytes)
        *last = here;
    else
        return;
    set_mark(replay);
}

static void raise_high(struct ht_high *high, int64_t time_ns, int64_t bytes) {
    if (bytes > high->bytes)
        *high = (struct ht_high){time_ns, bytes};
}

// Finds the stages, and for each row the highest that all else came to. Returns the highest that all came to.
static int64_t find_times(struct replay *replay, struct ht_ranking *ranking, const uint32_t *leaders, highs *stages,
                          int64_t peak_bytes) {
    int64_t least_bytes = ht_max(ht_whole(LEAST_STAGE_SHARE * (double)peak_bytes), LEAST_STAGE_BYTES),
            most = peak_bytes;
    ht_auto_free struct ht_high *briefs = ht_new(struct ht_high, ranking->detail_count);
    while (advance(replay)) {
        int64_t time_ns = replay->now.time_ns;
        int64_t brief_bytes = ht_plus(replay->bytes, ht_minus(replay->now.heap_high_bytes, replay->now.heap_bytes));
        bool has_tick = is_credible(replay, replay->bytes), has_brief = is_credible(replay, brief_bytes);
        if (has_tick) {
            follow_stages(replay, stages, least_bytes);
            most = ht_max(most, replay->bytes);
        }
        most = has_brief ? ht_max(most, brief_bytes) : most;
        for (size_t i = 0; i < ranking->detail_count; i++) {
            int64_t own_bytes = replay->groups[leaders[i]].bytes;
            if (has_tick)
                raise_high(&ranking->details[i].next_peak, time_ns, ht_minus(replay->bytes, own_bytes));
            if (has_brief)
                raise_high(&briefs[i], time_ns, ht_minus(brief_bytes, ht_max(replay->ceilings[i + 1], own_bytes)));
            replay->ceilings[i + 1] = own_bytes;
        }
    }
    for (size_t i = 0; i < ranking->detail_count; i++) {
        struct ht_high *next = &ranking->details[i].next_peak;
        next->has_owner = (double)briefs[i].bytes <= (1 + SLACK_SHARE) * (double)next->bytes;
        *next = next->has_owner ? *next : briefs[i];
    }
    return most;
}

// The group that holds the most, or that has grown the most since the mark, but for `other`.
static void find_owner(const struct replay *replay, struct ht_high *high, bool by_growth, size_t other) {
    int64_t most = 0;
    for (uint32_t leader = 0; leader < replay->group_count; leader++) {
        const struct group_state *group = &replay->groups[leader];
        int64_t bytes = ht_minus(group->bytes, by_growth ? low_of(replay, group) : 0);
        if (bytes > most && leader != other) {
            most = bytes;
            high->member = leader;
            high->owned_bytes = group->bytes;
        }
    }
    high->has_owner = most > 0;
}

static void find_owners(struct replay *replay, struct ht_ranking *ranking, const uint32_t *leaders, highs *stages) {
    for (size_t stage = 0; advance(replay);) {
        for (size_t i = 0; i < ranking->detail_count; i++) {
            struct ht_high *next = &ranking->details[i].next_peak;
            if (next->has_owner && next->time_ns == replay->now.time_ns)
                find_owner(replay, next, false, leaders[i]);
        }
        if (stage < stages->count && stages->items[stage].time_ns <= replay->now.time_ns) {
            find_owner(replay, &stages->items[stage++], true, SIZE_MAX);
            set_mark(replay);
        }
    }
}

static int earliest_first(const void *a, const void *b) {
    return ht_order(((const struct ht_high *)a)->time_ns, ((const struct ht_high *)b)->time_ns);
}

static int highest_first(const void *a, const void *b) {
    int order = ht_order(((const struct ht_high *)b)->bytes, ((const struct ht_high *)a)->bytes);
    return order ? order : earliest_first(a, b);
}

// No tick is the very peak, so the nearest stage takes its figures. If the ticks missed most of it, its owner too.
static void take_true_peak(highs *stages, const struct ht_ranking *ranking, const struct ht_profile *profile) {
    struct ht_high *nearest = stages->items;
    ht_vector_each (stage, stages)
        if (fabs((double)stage->time_ns - (double)profile->time_ns) <
            fabs((double)nearest->time_ns - (double)profile->time_ns))
            nearest = stage;
    double share = stages->count && ranking->detail_count ? ht_share(nearest->bytes, profile->total.tally.bytes) : 0;
    if (share <= 0 || share > 1 + SLACK_SHARE)
        return;
    nearest->time_ns = profile->time_ns;
    nearest->bytes = profile->total.tally.bytes;
    if (share < 1 - SLACK_SHARE) {
        nearest->member = ranking->groups.items->member;
        nearest->owned_bytes = ranking->groups.items->amount.tally.bytes;
    }
}

// Keeps the highest stage of each owner.
static void keep_stages(struct ht_ranking *ranking, highs *stages) {
    ht_vector_sort(stages, highest_first);
    size_t count = 0;
    ht_vector_each (stage, stages) {
        bool is_new = stage->has_owner && count < HT_MOST_STAGES;
        for (size_t i = 0; i < count; i++)
            is_new &= ranking->stages[i].member != stage->member;
        if (is_new)
            ranking->stages[count++] = *stage;
    }
    qsort(ranking->stages, count, sizeof *ranking->stages, earliest_first);
    ranking->stage_count = count > 1 ? count : 0;
}

static void take_savings(struct ht_ranking *ranking, int64_t most_bytes) {
    for (size_t i = 0; i < ranking->detail_count; i++) {
        struct ht_row_details *row = &ranking->details[i];
        int64_t bytes = ranking->groups.items[i].amount.tally.bytes;
        row->has_saving = true;
        row->saves_bytes = ht_max(ht_min(ht_minus(most_bytes, row->next_peak.bytes), bytes), 0);
        // Only a row that hides another peak has one to name.
        if (row->saves_bytes > bytes / 2)
            row->next_peak = (struct ht_high){0};
    }
}

void ht_find_highs(struct ht_ranking *ranking, const struct ht_query *query, const struct ht_profile *profile,
                   const struct ht_stacks *stacks) {
    const struct ht_selection *selection = &query->selection;
    bool is_high = profile->view == HT_VIEW_PEAK || (profile->view == HT_VIEW_RESIDENT && !selection->at_ns);
    if (!is_high || ht_selection_is_partial(selection) || query->capture->ticks.count <= 1 ||
        query->capture->cut.has_lost_ticks)
        return;
    HT_AUTO_GROUPER struct ht_grouper grouper;
    ht_grouper_init(&grouper, stacks, query->by);
    ht_auto_free uint32_t *leaders = ht_new(uint32_t, ranking->detail_count);
    for (size_t i = 0; i < ranking->detail_count; i++)
        leaders[i] = ht_leader_of_member(&grouper, ranking->groups.items[i].member);
    ht_auto_vector highs stages = {0};
    struct replay replay;
    replay_init(&replay, ranking, query, &grouper);
    take_savings(ranking, find_times(&replay, ranking, leaders, &stages, profile->total.tally.bytes));
    replay_deinit(&replay);

    ht_vector_sort(&stages, highest_first);
    stages.count = stages.count > 1 ? ht_min(stages.count, MOST_NAMED_STAGES) : 0;
    ht_vector_sort(&stages, earliest_first);
    bool needs_owners = stages.count;
    for (size_t i = 0; i < ranking->detail_count; i++)
        needs_owners |= ranking->details[i].next_peak.has_owner;
    if (!needs_owners)
        return;
    replay_init(&replay, ranking, query, &grouper);
    find_owners(&replay, ranking, leaders, &stages);
    replay_deinit(&replay);
    take_true_peak(&stages, ranking, profile);
    keep_stages(ranking, &stages);
}
