#include "top/model.h"

#include "base/clock.h"

#define LIVE_RATE_WINDOW_NS (10 * HT_SECOND)

enum { DESCRIBED_LINES = 20 };

void ht_top_model_init(struct ht_top_model *model, const struct ht_reader *reader, const struct ht_query *query) {
    *model = (struct ht_top_model){
        .reader = reader,
        .query = *query,
        .nav = {query->by, query->selection.pid, query->selection.thread, query->selection.tags},
        .rate_window_ns = reader->has_ended || query->selection.has_window ? 0 : LIVE_RATE_WINDOW_NS,
        .staleness = HT_STALE_FIGURES};
    model->query.capture = &reader->capture;
    model->skips_start = model->rate_window_ns;
}

void ht_top_model_deinit(struct ht_top_model *model) {
    ht_vector_free(&model->back_stack);
    ht_dictionary_free(&model->chosen_names);
    ht_map_free(&model->folds);
    ht_findings_deinit(&model->findings);
    ht_stacks_deinit(&model->stacks);
    ht_activity_deinit(&model->activity);
    ht_vector_free(&model->usage);
    ht_vector_free(&model->groups);
    ht_call_tree_deinit(&model->calls);
    ht_vector_free(&model->lines);
}

int ht_top_compare(const struct ht_top_model *model, const struct ht_gauges *first, const struct ht_gauges *second) {
    int order = ht_order(second->of[model->order], first->of[model->order]);
    for (size_t gauge = 0; !order && gauge < HT_GAUGE_COUNT; gauge++)
        order = ht_order(fabs(second->of[gauge]), fabs(first->of[gauge]));
    return model->is_reversed ? -order : order;
}

static void take_figures(struct ht_top_model *model) {
    struct ht_query *query = &model->query;
    if (!model->stacks.ends || model->stacks_revision != model->reader->stacks_revision ||
        model->stacks.frames != query->frames) {
        ht_stacks_deinit(&model->stacks);
        ht_stacks_init_for(&model->stacks, query);
        model->stacks_revision = model->reader->stacks_revision;
    }
    query->selection.pid = model->nav.pid;
    query->selection.thread = model->nav.thread;
    query->selection.tags = model->nav.tags;
    int64_t half_ns = ht_max(ht_top_run(model)->duration_ns / 2, 1);
    ht_activity_deinit(&model->activity);
    ht_activity_init(&model->activity, query->capture, &query->selection,
                     model->skips_start ? ht_min(model->rate_window_ns, half_ns) : model->rate_window_ns);
    model->overview = ht_overview_of(&model->activity.profile, &query->selection);
    if (model->reader->has_ended) {
        struct ht_query by_line = *query;
        by_line.by = HT_BY_LINE;
        by_line.has_chosen_view = true;
        ht_findings_deinit(&model->findings);
        ht_findings_init_with(&model->findings, &by_line, &model->stacks, DESCRIBED_LINES);
    }
    ht_vector_free(&model->usage);
    model->usage = ht_usage_series_of(query->capture, &query->selection);
}

static void take_sums(struct ht_top_model *model) {
    model->query.by = model->nav.by;
    ht_vector_free(&model->groups);
    ht_call_tree_deinit(&model->calls);
    if (model->nav.is_tree)
        ht_call_tree_init(&model->calls, &model->activity, &model->stacks, model->nav.by);
    else
        model->groups = ht_active_groups_of(&model->activity, &model->stacks, model->nav.by);
}

static bool passes_filter(const struct ht_top_model *model, uint32_t member) {
    const char *filter = model->nav.filter;
    if (!*filter || strcasestr(ht_top_source(model, member), filter))
        return true;
    ht_auto_free char *name = ht_group_name(&model->stacks.places, model->nav.by, member);
    return strcasestr(name, filter);
}

static int in_order(const void *a, const void *b, void *model) {
    const struct ht_top_line *first = a, *second = b;
    int order = ht_top_compare(model, &first->gauges, &second->gauges);
    return order ? order : ht_order(first->member, second->member);
}

static void list_groups(struct ht_top_model *model) {
    model->total = (struct ht_gauges){0};
    ht_vector_each (group, &model->groups) {
        if (passes_filter(model, group->member)) {
            ht_vector_push(&model->lines, (struct ht_top_line){group->gauges, group->member, group->main_place});
            ht_gauges_add(&model->total, &group->gauges);
        }
    }
    qsort_r(model->lines.items, model->lines.count, sizeof *model->lines.items, in_order, model);
}

static ht_identity identity_of_line(const struct ht_top_model *model, const struct ht_top_line *line) {
    return line->kind == HT_LINE_GROUP ? ht_group_identity(&model->stacks.places, model->nav.by, line->member)
                                       : line->path;
}

// If its line has gone, the cursor stays where it was.
static void find_chosen(struct ht_top_model *model) {
    size_t count = model->lines.count;
    model->cursor = model->nav.chosen && count ? ht_min(model->cursor, count - 1) : 0;
    for (size_t index = 0; model->nav.chosen && index < count; index++) {
        if (identity_of_line(model, &model->lines.items[index]) == model->nav.chosen) {
            model->cursor = index;
            break;
        }
    }
}

void ht_top_refresh(struct ht_top_model *model) {
    if (model->staleness >= HT_STALE_FIGURES)
        take_figures(model);
    if (model->staleness >= HT_STALE_SUMS)
        take_sums(model);
    if (model->staleness >= HT_STALE_LINES) {
        ht_vector_resize(&model->lines, 0);
        model->total = model->activity.total;
        if (model->nav.is_tree)
            ht_outline_tree(model);
        else
            list_groups(model);
        find_chosen(model);
    }
    model->staleness = HT_FRESH;
}

void ht_top_choose(struct ht_top_model *model, size_t index) {
    model->cursor = index;
    model->nav.chosen = index ? identity_of_line(model, &model->lines.items[index]) : 0;
}
