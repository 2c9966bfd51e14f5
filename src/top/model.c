#include "top/model.h"

#include "base/clock.h"
#include "base/hash.h"
#include "report/short_names.h"
#include "top/outline.h"

#define LIVE_SPAN_NS (10 * HT_SECOND)

void ht_top_model_init(struct ht_top_model *board, const struct ht_reader *reader, const struct ht_query *query) {
    *board = (struct ht_top_model){.reader = reader,
                                   .query = *query,
                                   .spot = {query->by, query->selection.pid, query->selection.thread},
                                   .span_ns = reader->has_ended || query->selection.has_window ? 0 : LIVE_SPAN_NS,
                                   .staleness = HT_STALE_FIGURES};
    board->query.capture = &reader->capture;
    board->skips_start = board->span_ns;
}

void ht_top_model_deinit(struct ht_top_model *board) {
    ht_vector_free(&board->trail);
    ht_dictionary_free(&board->thread_names);
    ht_map_free(&board->folds);
    ht_stacks_deinit(&board->stacks);
    ht_activity_deinit(&board->activity);
    ht_vector_free(&board->history);
    ht_vector_free(&board->groups);
    ht_call_tree_deinit(&board->calls);
    ht_vector_free(&board->lines);
}

static uint64_t hash_of(const char *text) {
    return ht_hash_bytes(text, strlen(text));
}

ht_identity ht_top_model_identity(const struct ht_top_model *board, enum ht_grouping by, uint32_t member) {
    const struct ht_places *places = &board->stacks.places;
    if (by > HT_BY_FUNCTION) {
        ht_auto_free char *name = ht_group_name(places, by, member);
        const char *path = by == HT_BY_FILE ? ht_place_path(places, ht_place_at(places, member)) : "";
        return hash_of(*path ? path : name) | 1;
    }
    const struct ht_place *place = ht_place_at(places, member);
    uint64_t hash = ht_hash_mix(hash_of(ht_place_path(places, place)) ^
                                ht_pair(by == HT_BY_LINE ? place->line : 0, place->address));
    return ht_hash_mix(hash ^ hash_of(ht_places_name(places, place->function))) | 1;
}

int ht_top_model_compare(const struct ht_top_model *board, const struct ht_gauges *first,
                         const struct ht_gauges *second) {
    int order = ht_order(second->of[board->order], first->of[board->order]);
    for (size_t gauge = 0; !order && gauge < HT_GAUGE_COUNT; gauge++)
        order = ht_order(fabs(second->of[gauge]), fabs(first->of[gauge]));
    return board->is_reversed ? -order : order;
}

static void take_figures(struct ht_top_model *board) {
    struct ht_query *query = &board->query;
    if (!board->stacks.ends || board->stacks_revision != board->reader->stacks_revision ||
        board->stacks.frames != query->frames) {
        ht_stacks_deinit(&board->stacks);
        ht_stacks_init(&board->stacks, query->capture, query->frames, &query->own_code);
        board->stacks_revision = board->reader->stacks_revision;
    }
    query->selection.pid = board->spot.pid;
    query->selection.thread = board->spot.thread;
    int64_t half_ns = ht_max(ht_top_model_run(board)->duration_ns / 2, 1);
    ht_activity_deinit(&board->activity);
    ht_activity_init(&board->activity, query->capture, &query->selection,
                     board->skips_start ? ht_min(board->span_ns, half_ns) : board->span_ns);
    board->overview = ht_overview_of(&board->activity.profile, &query->selection);
    ht_vector_free(&board->history);
    board->history = ht_usage_series_of(query->capture, &query->selection);
}

static void take_sums(struct ht_top_model *board) {
    board->query.by = board->spot.by;
    ht_vector_free(&board->groups);
    ht_call_tree_deinit(&board->calls);
    if (board->spot.is_tree)
        ht_call_tree_init(&board->calls, &board->activity, &board->stacks, board->spot.by);
    else
        board->groups = ht_active_groups_of(&board->activity, &board->stacks, board->spot.by);
}

static bool passes_filter(const struct ht_top_model *board, uint32_t member) {
    const char *filter = board->spot.filter;
    if (!*filter || strcasestr(ht_top_model_source(board, member), filter))
        return true;
    ht_auto_free char *name = ht_group_name(&board->stacks.places, board->spot.by, member);
    return strcasestr(name, filter);
}

static int in_order(const void *a, const void *b, void *board) {
    const struct ht_top_model_line *first = a, *second = b;
    int order = ht_top_model_compare(board, &first->gauges, &second->gauges);
    return order ? order : ht_order(first->member, second->member);
}

static void list_groups(struct ht_top_model *board) {
    board->total = (struct ht_gauges){0};
    ht_vector_each (group, &board->groups) {
        if (passes_filter(board, group->member)) {
            ht_vector_push(&board->lines, (struct ht_top_model_line){group->gauges, group->member, group->main_place});
            ht_gauges_add(&board->total, &group->gauges);
        }
    }
    qsort_r(board->lines.items, board->lines.count, sizeof *board->lines.items, in_order, board);
}

static ht_identity identity_of_line(const struct ht_top_model *board, const struct ht_top_model_line *line) {
    return line->kind == HT_LINE_GROUP ? ht_top_model_identity(board, board->spot.by, line->member) : line->path;
}

// If its line has gone, the cursor stays where it was.
static void find_chosen(struct ht_top_model *board) {
    size_t count = board->lines.count;
    board->cursor = board->spot.chosen && count ? ht_min(board->cursor, count - 1) : 0;
    for (size_t index = 0; board->spot.chosen && index < count; index++) {
        if (identity_of_line(board, &board->lines.items[index]) == board->spot.chosen) {
            board->cursor = index;
            break;
        }
    }
}

void ht_top_model_refresh(struct ht_top_model *board) {
    if (board->staleness >= HT_STALE_FIGURES)
        take_figures(board);
    if (board->staleness >= HT_STALE_SUMS)
        take_sums(board);
    if (board->staleness >= HT_STALE_LINES) {
        ht_vector_resize(&board->lines, 0);
        board->total = board->activity.total;
        if (board->spot.is_tree)
            ht_outline_tree(board);
        else
            list_groups(board);
        find_chosen(board);
    }
    board->staleness = HT_FRESH;
}

void ht_top_model_choose(struct ht_top_model *board, size_t index) {
    board->cursor = index;
    board->spot.chosen = index ? identity_of_line(board, &board->lines.items[index]) : 0;
}
