#include "profile/findings/ranking.h"

#include <stdio.h>

#include "base/hash.h"
#include "profile/findings/highs.h"
#include "profile/short_names.h"

enum { MOST_DETAILS = 100, CALLER_DEPTH = 3 };

// The smallest blocks are left out of a row's count as long as they are this little of it.
#define CRUMB_SHARE 0.1

// A row within this many standard errors of nothing has too few samples to tell its blocks by.
#define LEAST_ERRORS 3

// Callers are looked for in rows of this share of the total, and named if they have this share of their row.
#define LEAST_SHARED_ROW_SHARE 0.01
#define LEAST_CALLER_SHARE 0.1

struct histogram {
    struct ht_tally bins[HT_SIZE_POWERS];
    bool is_uneven[HT_SIZE_POWERS]; // A row in the bin has blocks of several sizes.
};

static struct ht_blocks blocks_in(const struct histogram *sizes) {
    struct ht_tally all = {0}, kept = {0};
    for (size_t power = 0; power < HT_SIZE_POWERS; power++)
        all = ht_tally_plus(all, sizes->bins[power]);
    size_t powers = 0;
    bool is_uneven = false;
    for (size_t power = HT_SIZE_POWERS; power-- && ht_share(kept.bytes, all.bytes) < 1 - CRUMB_SHARE;) {
        kept = ht_tally_plus(kept, sizes->bins[power]);
        powers += kept.bytes != 0;
        is_uneven |= sizes->is_uneven[power];
    }
    int64_t count = ht_block_count(kept);
    if (count <= 0 || kept.bytes <= 0)
        return (struct ht_blocks){0};
    return (struct ht_blocks){count, ht_whole(ht_share(kept.bytes, kept.blocks) * HT_ONE_BLOCK),
                              powers > 1 || is_uneven};
}

// A capture's row knows only its blocks' mean size, so an uneven mean is the one sign that it has blocks of several.
static void find_blocks(struct ht_ranking *ranking, const struct ht_query *query, const struct ht_profile *profile,
                        struct ht_grouper *grouper) {
    HT_AUTO_PROFILE struct ht_profile heap = {0};
    struct ht_selection with_untouched = query->selection;
    with_untouched.keeps_untouched = true;
    if (profile->view == HT_VIEW_RESIDENT)
        ht_profile_init(&heap, profile->capture, &with_untouched, HT_VIEW_RESIDENT);
    ht_auto_free struct histogram *sizes = ht_new(struct histogram, ranking->detail_count);
    for (size_t row = 1; row < profile->capture->rows.count; row++) {
        struct ht_tally whole = (heap.values && heap.values[row].bytes ? heap.values : profile->values)[row];
        // Blocks that are mostly untouched are not what a row's resident bytes are made of.
        if (whole.bytes <= 0 || whole.blocks <= 0 || profile->values[row].bytes < whole.bytes / 2)
            continue;
        uint32_t index = ht_group_number_of_row(grouper, row) - 1;
        if (index < ranking->detail_count) {
            size_t size = (size_t)ht_whole(ht_share(whole.bytes, whole.blocks) * HT_ONE_BLOCK);
            unsigned power = ht_size_power(size);
            sizes[index].bins[power] = ht_tally_plus(sizes[index].bins[power], whole);
            if (!profile->capture->rows.items[row].size_class && ht_block_count(whole) > 0)
                sizes[index].is_uneven[power] |= whole.bytes % ht_block_count(whole) != 0;
        }
    }
    for (size_t i = 0; i < ranking->detail_count; i++) {
        struct ht_blocks blocks = blocks_in(&sizes[i]);
        int64_t bytes = ranking->groups.items[i].amount.tally.bytes;
        // The exact level counts a stack's small objects with its large ones, so their mean is no block's size.
        bool is_blurred = blocks.is_mixed && blocks.bytes >= (int64_t)(64 * HT_KIB) &&
                          ht_capture_run(profile->capture)->level == HT_LEVEL_EXACT;
        if (!is_blurred && 2 * (double)blocks.count * (double)blocks.bytes >= (double)bytes &&
            LEAST_ERRORS * sqrt(ranking->groups.items[i].amount.variance) <= (double)bytes)
            ranking->details[i].blocks = blocks;
    }
}

// A comprehension is called from its own line, and a recursion from its own function.
static bool is_same_call(const struct ht_place *inner, const struct ht_place *outer) {
    return inner->file == outer->file && (inner->function == outer->function || inner->line == outer->line);
}

// Stores the user's lines that lead to a stack's owner, the innermost first, and returns how many.
static size_t callers_of(const struct ht_stacks *stacks, uint32_t node, uint32_t *callers) {
    const struct ht_places *places = &stacks->places;
    uint32_t owner = ht_stack_owner(stacks, node);
    const struct ht_place *inner = NULL;
    size_t count = 0;
    for (; node && count < CALLER_DEPTH; node = places->capture->nodes.items[node].parent) {
        struct ht_place_range range = ht_places_of_frame(places, places->capture->nodes.items[node].frame);
        while (range.end > range.first && count < CALLER_DEPTH) {
            const struct ht_place *place = ht_place_at(places, *--range.end);
            if (inner && ht_place_is_own(place) && !is_same_call(inner, place))
                callers[count++] = *range.end;
            else if (inner || *range.end != owner)
                continue;
            inner = place;
        }
    }
    return count;
}

struct call {
    uint32_t level; // Its row's index times CALLER_DEPTH, plus its depth.
    struct ht_caller caller;
};

static int by_level_and_largest_first(const void *a, const void *b) {
    const struct call *first = a, *second = b;
    int order = ht_order(first->level, second->level);
    order = order ? order : ht_order(second->caller.value, first->caller.value);
    return order ? order : ht_order(first->caller.place, second->caller.place);
}

static void find_callers(struct ht_ranking *ranking, const struct ht_profile *profile, struct ht_grouper *grouper) {
    ht_auto_vector HT_VECTOR(struct call) calls = {0};
    ht_vector_resize(&calls, 0);
    ht_auto_map struct ht_map ids = {0};
    for (size_t row = 1; row < profile->capture->rows.count; row++) {
        uint32_t index = profile->values[row].value ? ht_group_number_of_row(grouper, row) - 1 : UINT32_MAX;
        if (index >= ranking->detail_count || ht_share(ranking->groups.items[index].amount.tally.value,
                                                       profile->total.tally.value) < LEAST_SHARED_ROW_SHARE)
            continue;
        uint32_t callers[CALLER_DEPTH];
        size_t count = callers_of(grouper->stacks, profile->capture->rows.items[row].node, callers);
        for (uint32_t depth = 0; depth < count; depth++) {
            struct call call = {index * CALLER_DEPTH + depth, {callers[depth]}};
            uint32_t *id = ht_map_insert(&ids, ht_pair(call.level, call.caller.place));
            *id = *id ? *id : (uint32_t)ht_vector_push(&calls, call) + 1;
            calls.items[*id - 1].caller.value = ht_plus(calls.items[*id - 1].caller.value, profile->values[row].value);
        }
    }
    ht_vector_sort(&calls, by_level_and_largest_first);
    for (size_t first = 0, end; first < calls.count; first = end) {
        size_t index = calls.items[first].level / CALLER_DEPTH, count = 0;
        struct ht_row_details *row = &ranking->details[index];
        for (end = first; end < calls.count && calls.items[end].level == calls.items[first].level; end++)
            count += ht_share(calls.items[end].caller.value, ranking->groups.items[index].amount.tally.value) >=
                     LEAST_CALLER_SHARE;
        if (count < 2 || row->caller_count)
            continue;
        row->caller_count = ht_min(count, HT_MOST_CALLERS);
        for (size_t i = 0; i < row->caller_count; i++)
            row->callers[i] = calls.items[first + i].caller;
    }
}

static void find_copies(struct ht_ranking *ranking, const struct ht_profile *profile, struct ht_grouper *grouper) {
    ht_auto_map struct ht_map counted = {0};
    for (size_t id = 1; id < profile->capture->rows.count; id++) {
        const struct ht_row *row = &profile->capture->rows.items[id];
        bool is_copy = profile->values[id].bytes && ht_row_is_copy(profile->capture, row);
        uint32_t index = is_copy ? ht_group_number_of_row(grouper, id) - 1 : UINT32_MAX;
        if (index >= ranking->detail_count)
            continue;
        struct ht_row_details *details = &ranking->details[index];
        uint32_t *is_counted = ht_map_insert(&counted, ht_pair(index, row->image));
        details->copied_bytes = ht_plus(details->copied_bytes, profile->values[id].bytes);
        details->copier_count += !*is_counted;
        *is_counted = true;
    }
}

struct suspension {
    int64_t task_ns, ticks_ns; // The tasks' time, and the length of the ticks in which they had any.
    int64_t last_ns;
};

// Many tasks are sampled less often than ticks come, so a step stands for the time since any task was last sampled.
static void find_waiting_tasks(struct ht_ranking *ranking, const struct ht_selection *selection,
                               const struct ht_profile *profile, struct ht_grouper *grouper) {
    const struct ht_capture *capture = profile->capture;
    ht_auto_free struct suspension *sums = ht_new(struct suspension, ranking->detail_count);
    int64_t now_ns = 0, before_ns = 0;
    ht_vector_each (step, &capture->steps) {
        if (step->series != HT_SERIES_WAIT_TIME ||
            !ht_node_is_marker(capture, capture->rows.items[step->row].node, HT_AWAIT_MARKER))
            continue;
        if (step->time_ns != now_ns)
            before_ns = now_ns ? now_ns : ht_tick_ns(capture, ht_tick_until(capture, step->time_ns - 1));
        now_ns = step->time_ns;
        bool is_shown = profile->values[step->row].ns && ht_selection_covers_tick(selection, now_ns);
        uint32_t index = is_shown ? ht_group_number_of_row(grouper, step->row) - 1 : UINT32_MAX;
        if (index >= ranking->detail_count)
            continue;
        struct suspension *sum = &sums[index];
        sum->task_ns = ht_plus(sum->task_ns, step->change.ns);
        sum->ticks_ns = ht_plus(sum->ticks_ns, sum->last_ns == now_ns ? 0 : ht_minus(now_ns, before_ns));
        sum->last_ns = now_ns;
    }
    for (size_t i = 0; i < ranking->detail_count; i++)
        ranking->details[i].waiting_tasks =
            sums[i].task_ns > 0 ? ht_max(ht_whole(ht_share(sums[i].task_ns, sums[i].ticks_ns)), 1) : 0;
}

void ht_ranking_init(struct ht_ranking *ranking, const struct ht_query *query, const struct ht_profile *profile,
                     const struct ht_stacks *stacks, size_t described) {
    *ranking = (struct ht_ranking){ht_groups_of(profile, stacks, query->by, described)};
    ranking->detail_count = ht_min(ht_min(described, ranking->groups.count), MOST_DETAILS);
    ranking->details = ht_new(struct ht_row_details, ranking->detail_count);
    if (ht_view_is_time(profile->view) && profile->view != HT_VIEW_WALL)
        return;
    HT_AUTO_GROUPER struct ht_grouper grouper;
    ht_grouper_init(&grouper, stacks, query->by);
    ht_grouper_adopt(&grouper, ranking->groups.items, ranking->detail_count);
    if (profile->view == HT_VIEW_WALL) {
        find_waiting_tasks(ranking, &query->selection, profile, &grouper);
        return;
    }
    find_blocks(ranking, query, profile, &grouper);
    if (profile->view == HT_VIEW_RESIDENT)
        find_copies(ranking, profile, &grouper);
    if (query->by <= HT_BY_FUNCTION)
        find_callers(ranking, profile, &grouper);
    ht_find_highs(ranking, query, profile, stacks);
}

void ht_ranking_deinit(struct ht_ranking *ranking) {
    ht_vector_free(&ranking->groups);
    free(ranking->details);
}

struct ht_label ht_blocks_label(struct ht_blocks blocks, bool is_ascii) {
    static const char *const multiples[] = {"", "k", "M", "G"};
    struct ht_label label = {""};
    double count = (double)blocks.count;
    size_t multiple = 0;
    for (; count >= 999.5 && multiple + 1 < HT_COUNT(multiples); multiple++)
        count /= 1000;
    if (blocks.count)
        snprintf(label.text, sizeof label.text, "%.*f%s %s %s%.10s", multiple && count < 9.95, count,
                 multiples[multiple], is_ascii ? "x" : "×", blocks.is_mixed ? "~" : "",
                 ht_round_label(ht_size_label(blocks.bytes)).text);
    return label;
}

static char *callers_words(const struct ht_ranking *ranking, size_t row, const struct ht_places *places) {
    char *words = NULL;
    for (size_t i = 0; row < ranking->detail_count && i < ranking->details[row].caller_count; i++) {
        struct ht_caller caller = ranking->details[row].callers[i];
        ht_auto_free char *before = words, *name = ht_line_name(places, ht_place_at(places, caller.place));
        words = ht_format("%s %s (%s)", before ? before : "from", name,
                          ht_percent_label(ht_share(caller.value, ranking->groups.items[row].amount.tally.value)).text);
        if (i + 1 < ranking->details[row].caller_count) {
            ht_auto_free char *unfinished = words;
            words = ht_format("%s,", unfinished);
        }
    }
    return words;
}

char *ht_row_remark(const struct ht_ranking *ranking, size_t row, const struct ht_places *places) {
    if (row < ranking->detail_count && ranking->details[row].waiting_tasks > 1)
        return ht_format("about %s tasks wait here at a time",
                         ht_count_label(ranking->details[row].waiting_tasks).text);
    if (row >= ranking->detail_count || !ranking->details[row].copier_count)
        return callers_words(ranking, row, places);
    const struct ht_row_details *details = &ranking->details[row];
    ht_auto_free char *callers = callers_words(ranking, row, places);
    return ht_format("%s%s%s copied by %s worker%s", callers ? callers : "", callers ? "; " : "",
                     ht_size_label(details->copied_bytes).text, ht_count_label(details->copier_count).text,
                     details->copier_count == 1 ? "" : "s");
}

char *ht_saving_words(const struct ht_ranking *ranking, size_t row) {
    const struct ht_row_details *details = &ranking->details[row];
    if (!details->next_peak.bytes || ranking->groups.items[row].amount.tally.bytes < (int64_t)HT_MIB)
        return NULL;
    return details->saves_bytes ? ht_format("removing it would save only %s", ht_size_label(details->saves_bytes).text)
                                : ht_copy_text("removing it would save nothing");
}
