#include "report/page/model.h"

#include "capture/timeline.h"
#include "profile/balance.h"
#include "profile/diff/matching.h"
#include "profile/findings/findings.h"
#include "profile/idle.h"

// A choice costs several passes over the capture, so a large one offers fewer.
enum { MOST_CHOICES = 1000, LEAST_CHOICES = 4, RECORDS_FOR_CHOICES = 12000000, RECORDS_FOR_EXAMINING = 3000000 };

#define WHOLE_WEIGHT 0x1p32

// Grows with the weight, by one for every 0.4%.
static uint32_t rank_of(int64_t weight) {
    float rounded = (float)ht_max(weight, 0);
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return bits >> 15;
}

bool *ht_mark_heaviest(const int64_t *weights, size_t count, size_t most) {
    uint32_t least = UINT16_MAX;
    ht_auto_free uint32_t *with_rank = ht_new(uint32_t, least + 1);
    for (size_t i = 0; i < count; i++)
        with_rank[rank_of(weights[i])]++;
    for (; least > 1 && with_rank[least] <= most; least--)
        most -= with_rank[least];
    bool *is_marked = ht_new(bool, count);
    for (size_t i = 0; i < count; i++) {
        uint32_t rank = rank_of(weights[i]);
        is_marked[i] = rank > least || (rank == least && most);
        most -= is_marked[i] && rank == least;
    }
    return is_marked;
}

static int64_t weight_of(int64_t part, double whole) {
    return part > 0 ? (int64_t)(WHOLE_WEIGHT * (double)part / fmax(whole, (double)part)) : 0;
}

static void add_weights(struct ht_page_side *side, const struct ht_tally *values) {
    double total = 0;
    for (size_t row = 1; row < side->capture->rows.count; row++)
        total += (double)values[row].value;
    for (size_t row = 1; row < side->capture->rows.count; row++)
        side->weights[row] += weight_of(values[row].value, total);
}

// A stack may be large at some moment, though at neither the peak nor the end.
static void add_weights_of_highs(struct ht_page_side *side) {
    const struct ht_capture *capture = side->capture;
    ht_auto_free struct level {
        int64_t now, most;
    } *levels = ht_new(struct level, capture->rows.count);
    for (size_t tick = 1; tick < capture->ticks.count; tick++) {
        for (struct ht_change_cursor at = ht_timeline_changes(capture, tick); ht_timeline_next(&at);) {
            struct level *level = &levels[at.change.row];
            level->now = ht_plus(level->now, at.change.live.bytes);
            level->most = ht_max(level->most, level->now);
        }
    }
    for (size_t row = 1; row < capture->rows.count; row++)
        side->weights[row] += 1 + weight_of(levels[row].most, (double)ht_capture_run(capture)->peak_bytes);
}

static void side_init(struct ht_page_side *side, const struct ht_capture *capture, const struct ht_query *query,
                      bool may_take_peak) {
    *side = (struct ht_page_side){capture, .weights = ht_new(int64_t, capture->rows.count),
                                  .thread_choices = ht_new(uint32_t, capture->threads.count),
                                  .process_choices = ht_new(uint32_t, capture->images.count)};
    ht_stacks_init(&side->stacks[HT_FRAMES_USEFUL], capture, HT_FRAMES_USEFUL, &query->own_code);
    ht_stacks_init(&side->stacks[HT_FRAMES_ALL], capture, HT_FRAMES_ALL, &query->own_code);
    // The useful frames and the user's differ only in how they are read.
    side->stacks[HT_FRAMES_MINE] = side->stacks[HT_FRAMES_USEFUL];
    side->stacks[HT_FRAMES_MINE].frames = HT_FRAMES_MINE;

    for (enum ht_view view = 0; view < HT_VIEW_COUNT; view++) {
        if (view == HT_VIEW_MOMENT || ht_view_lack(capture, view))
            continue;
        struct ht_profile profile;
        ht_profile_init(&profile, capture, &(struct ht_selection){view, .may_take_peak = may_take_peak}, view);
        side->values[0][view] = profile.values;
        add_weights(side, profile.values);
    }
    add_weights_of_highs(side);
    side->is_idle = side->values[0][HT_VIEW_WALL] ? ht_idle_rows(side->stacks) : ht_new(bool, capture->rows.count);
}

static size_t record_count(const struct ht_capture *capture) {
    return capture->rows.count + capture->changes.count / 8 + capture->steps.count + capture->readings.count +
           capture->scans.count + capture->images.count;
}

static size_t affordable_choices(const struct ht_capture *capture) {
    return ht_min(ht_max(RECORDS_FOR_CHOICES / record_count(capture), LEAST_CHOICES), MOST_CHOICES);
}

static void offer_processes(struct ht_page_model *model) {
    struct ht_page_side *side = &model->sides[HT_SIDE_NEW];
    const struct ht_capture *capture = side->capture;
    ht_auto_free int64_t *weights = ht_new(int64_t, capture->processes.count);
    for (size_t process = 1; process < capture->processes.count; process++)
        weights[process] = 1 + weight_of(capture->processes.items[process].peak_resident_bytes,
                                         (double)ht_capture_run(capture)->peak_resident_bytes);
    // Whoever was killed is the first that users look for.
    for (size_t process = 1; process < capture->processes.count; process++)
        weights[process] += ht_process_was_killed(&capture->processes.items[process]) ? (int64_t)WHOLE_WEIGHT : 0;
    for (size_t row = 1; row < capture->rows.count; row++)
        weights[capture->images.items[capture->rows.items[row].image].process] += side->weights[row];
    size_t most = capture->processes.count > 2 ? affordable_choices(capture) : 0;
    ht_auto_free bool *is_heavy = ht_mark_heaviest(weights, capture->processes.count, most);

    ht_auto_map struct ht_map choices = {0};
    ht_vector_push(&model->pids, 0);
    for (size_t process = 1; process < capture->processes.count; process++) {
        uint32_t pid = capture->processes.items[process].pid;
        if (pid && (is_heavy[process] || pid == model->query->selection.pid) && !ht_map_get(&choices, pid))
            *ht_map_insert(&choices, pid) = (uint32_t)ht_vector_push(&model->pids, pid);
    }
    for (size_t image = 1; image < capture->images.count; image++)
        side->process_choices[image] = ht_map_get(&choices, ht_image_process(capture, image)->pid);
    model->examines_processes = model->pids.count * record_count(capture) <= RECORDS_FOR_EXAMINING;
    model->examines_views = HT_VIEW_COUNT * model->pids.count * record_count(capture) <= RECORDS_FOR_EXAMINING;
}

static void offer_threads(struct ht_page_model *model, struct ht_page_side *side) {
    const struct ht_capture *capture = side->capture;
    HT_AUTO_DICTIONARY struct ht_dictionary names = {0};
    ht_auto_free uint32_t *name_ids = ht_new(uint32_t, capture->threads.count);
    for (size_t thread = 1; thread < capture->threads.count; thread++)
        name_ids[thread] = ht_dictionary_add(&names, ht_thread_name(capture, thread));
    ht_auto_free int64_t *weights = ht_new(int64_t, names.texts.count + 1);
    for (size_t row = 1; row < capture->rows.count; row++)
        weights[name_ids[capture->rows.items[row].thread]] += side->weights[row];
    ht_auto_free bool *is_heavy = ht_mark_heaviest(weights, names.texts.count + 1, MOST_CHOICES);

    model->folds_threads |= names.texts.count > MOST_CHOICES;
    const char *selected = model->query->selection.thread;
    for (size_t thread = 1; thread < capture->threads.count; thread++) {
        const char *name = ht_dictionary_text(&names, name_ids[thread]);
        if (is_heavy[name_ids[thread]] || (selected && strcmp(name, selected) == 0))
            side->thread_choices[thread] = ht_dictionary_add(&model->threads, name);
    }
}

// Each selection has rows of its own, so one array holds the values of them all.
static void add_narrowed(struct ht_page_side *side, struct ht_selection selection, unsigned narrowing) {
    size_t count = side->capture->rows.count;
    for (enum ht_view view = 0; view < HT_VIEW_COUNT; view++) {
        if (!side->values[0][view] || ht_view_is_time(view) || (selection.pid && ht_view_is_sum(view)))
            continue;
        HT_AUTO_PROFILE struct ht_profile profile;
        selection.view = view;
        ht_profile_init(&profile, side->capture, &selection, view);
        if (!side->values[narrowing][view])
            side->values[narrowing][view] = ht_new(struct ht_tally, count);
        for (size_t row = 1; row < count; row++)
            if (!ht_tally_is_zero(profile.values[row]))
                side->values[narrowing][view][row] = profile.values[row];
    }
}

static void narrow_to_processes(struct ht_page_model *model) {
    struct ht_page_side *side = &model->sides[HT_SIDE_NEW];
    for (size_t choice = 1; choice < model->pids.count; choice++)
        add_narrowed(
            side, (struct ht_selection){.pid = model->pids.items[choice], .may_take_peak = model->lead.may_take_peak},
            HT_TO_PROCESS);
    for (enum ht_view view = 0; view < HT_VIEW_COUNT; view++) {
        struct ht_tally **own = &side->values[HT_TO_PROCESS][view];
        if (*own && memcmp(*own, side->values[0][view], side->capture->rows.count * sizeof **own) == 0) {
            free(*own);
            *own = NULL;
        } else if (*own) {
            add_weights(side, *own);
        }
    }
}

// Where that would take too long, threads keep their shares of their process's samples, which are as good an estimate.
static void narrow_to_threads(struct ht_page_model *model) {
    struct ht_page_side *side = &model->sides[HT_SIDE_NEW];
    if (!ht_needs_balancing(side->capture) || model->threads.texts.count < 2 ||
        model->threads.texts.count * model->pids.count > affordable_choices(side->capture))
        return;
    ht_vector_each (name, &model->threads.texts)
        ht_vector_each (pid, &model->pids)
            add_narrowed(
                side, (struct ht_selection){.pid = *pid, .thread = *name, .may_take_peak = model->lead.may_take_peak},
                *pid ? HT_TO_PROCESS | HT_TO_THREAD : HT_TO_THREAD);
}

// For each place, the value of the stacks that pass through it, in the view that leads. The caller frees it.
static int64_t *values_of_places(const struct ht_page_model *model, const struct ht_page_side *side) {
    const struct ht_capture *capture = side->capture;
    const struct ht_tally *rows = side->values[0][model->lead.view == HT_VIEW_MOMENT ? HT_VIEW_PEAK : model->lead.view];
    ht_auto_free int64_t *nodes = ht_new(int64_t, capture->nodes.count);
    for (size_t row = 1; rows && row < capture->rows.count; row++)
        nodes[capture->rows.items[row].node] = ht_plus(nodes[capture->rows.items[row].node], rows[row].value);
    int64_t *values = ht_new(int64_t, side->stacks->places.all.count);
    for (size_t id = capture->nodes.count; id-- > 1;) {
        struct ht_node node = capture->nodes.items[id];
        nodes[node.parent] = ht_plus(nodes[node.parent], nodes[id]);
        for (struct ht_place_range at = ht_places_of_frame(&side->stacks->places, node.frame); at.first < at.end;
             at.first++)
            values[*at.first] = ht_plus(values[*at.first], nodes[id]);
    }
    return values;
}

static uint32_t *match_base(const struct ht_page_model *model) {
    const struct ht_page_side *new = &model->sides[HT_SIDE_NEW], *base = &model->sides[HT_SIDE_BASE];
    ht_auto_free int64_t *new_values = values_of_places(model, new), *base_values = values_of_places(model, base);
    return ht_match_places(&base->stacks->places, base_values, &new->stacks->places, new_values);
}

static void share_places(struct ht_page_model *model, struct ht_page_side *side) {
    const struct ht_places *places = &side->stacks->places;
    side->shared_places = side == model->sides ? ht_new(uint32_t, places->all.count) : match_base(model);
    for (size_t place = 1; place < places->all.count; place++)
        if (!side->shared_places[place])
            side->shared_places[place] = (uint32_t)(model->shared_place_count + place);
    model->shared_place_count += places->all.count;
}

static void find_leaks(struct ht_page_model *model) {
    const struct ht_page_side *side = &model->sides[HT_SIDE_NEW];
    model->leaks = ht_new(struct ht_leaks, model->pids.count);
    model->leaks_of_rows = ht_new(__typeof__(*model->leaks_of_rows), side->capture->rows.count);
    for (size_t scope = 0; scope < model->pids.count; scope++) {
        struct ht_selection selection = {.pid = model->pids.items[scope]};
        struct ht_leaks *leaks = &model->leaks[scope];
        if (ht_page_examines(model, selection.pid))
            ht_leaks_init(leaks,
                          &(struct ht_leak_search){&side->stacks[model->query->frames], &selection, HT_BY_LINE, 1});
        for (size_t site = 0; site < ht_min(leaks->growing_count, (size_t)HT_MOST_PAGE_LEAKS); site++)
            ht_vector_each (row, &leaks->sites.items[site].rows)
                model->leaks_of_rows[*row][scope > 0] = (uint8_t)(site + 1);
    }
}

void ht_page_model_init(struct ht_page_model *model, const struct ht_query *query, const struct ht_capture *base) {
    // A comparison is of the peaks, as in heaptide diff.
    *model = (struct ht_page_model){query, base ? query->selection : ht_lead_of(query), .side_count = base ? 2 : 1};
    ht_each_side(side, model) {
        side_init(side, side == model->sides ? query->capture : base, query, model->lead.may_take_peak);
        share_places(model, side);
        offer_threads(model, side);
        ht_page_offer_work(model, side);
    }
    offer_processes(model);
    narrow_to_processes(model);
    narrow_to_threads(model);
    find_leaks(model);
}

void ht_page_model_deinit(struct ht_page_model *model) {
    ht_each_side(side, model) {
        ht_stacks_deinit(&side->stacks[HT_FRAMES_USEFUL]);
        ht_stacks_deinit(&side->stacks[HT_FRAMES_ALL]);
        for (size_t narrowing = 0; narrowing < HT_NARROWING_COUNT; narrowing++)
            for (size_t view = 0; view < HT_VIEW_COUNT; view++)
                free(side->values[narrowing][view]);
        ht_free_all(side->is_idle, side->weights, side->thread_choices, side->process_choices, side->task_choices,
                    side->tag_choices, side->shared_places);
    }
    for (size_t scope = 0; scope < model->pids.count; scope++)
        ht_leaks_deinit(&model->leaks[scope]);
    ht_free_all(model->leaks, model->leaks_of_rows);
    ht_vector_free(&model->pids);
    ht_dictionary_free(&model->threads);
    ht_dictionary_free(&model->tasks);
    ht_dictionary_free(&model->tags);
    ht_dictionary_free(&model->tag_sets);
}
