// The tasks and tags that the page can group and filter by.
#include "profile/short_names.h"
#include "profile/tasks.h"
#include "report/page/model.h"

enum { MOST_TASKS = 500, MOST_TAGS = 1000 };

static void offer_tasks(struct ht_page_model *model, struct ht_page_side *side) {
    const struct ht_capture *capture = side->capture;
    const struct ht_places *places = &side->stacks->places;
    HT_AUTO_GROUPER struct ht_grouper grouper;
    ht_grouper_init(&grouper, side->stacks, HT_BY_TASK);
    ht_auto_free int64_t *weights = ht_new(int64_t, places->all.count);
    for (size_t row = 1; row < capture->rows.count; row++)
        weights[ht_leader_of_row(&grouper, row)] += side->weights[row];
    weights[0] = 0;
    ht_auto_free bool *is_heavy = ht_mark_heaviest(weights, places->all.count, MOST_TASKS);
    ht_auto_free uint32_t *choices = ht_new(uint32_t, places->all.count);
    for (uint32_t place = 1; place < places->all.count; place++) {
        ht_auto_free char *name = is_heavy[place] ? ht_group_name(places, HT_BY_TASK, place) : NULL;
        if (weights[place])
            choices[place] = ht_dictionary_add(&model->tasks, name ? name : "[folded tasks]");
    }
    for (size_t row = 1; row < capture->rows.count; row++)
        side->task_choices[capture->rows.items[row].node] = choices[ht_leader_of_row(&grouper, row)];
}

static bool is_selected(const struct ht_page_model *model, const char *pair) {
    for (const char *const *next = model->query->selection.tags.pairs; *next; next++)
        if (strcmp(*next, pair) == 0)
            return true;
    return false;
}

// For each frame, its id among the model's tags, or 0. The light values of a key are one. The caller frees it.
static uint32_t *tags_of_frames(struct ht_page_model *model, const struct ht_page_side *side) {
    const struct ht_capture *capture = side->capture;
    ht_auto_free int64_t *weights = ht_new(int64_t, capture->frames.count);
    for (size_t row = 1; row < capture->rows.count; row++) {
        struct ht_stack_tags tags = ht_tags_of_stack(capture, capture->rows.items[row].node);
        for (size_t i = 0; i < tags.count; i++)
            weights[tags.frames[i]] += side->weights[row];
    }
    ht_auto_free bool *is_heavy = ht_mark_heaviest(weights, capture->frames.count, MOST_TAGS);
    uint32_t *ids = ht_new(uint32_t, capture->frames.count);
    for (uint32_t frame = 1; frame < capture->frames.count; frame++) {
        if (!weights[frame])
            continue;
        const char *marker = ht_frame_marker(capture, frame);
        ht_auto_free char *pair = ht_tag_pair(marker), *key = ht_tag_key(marker), *rest = ht_format("%s=[folded]", key);
        ids[frame] = ht_dictionary_add(&model->tags, is_heavy[frame] || is_selected(model, pair) ? pair : rest);
    }
    return ids;
}

static void offer_tags(struct ht_page_model *model, struct ht_page_side *side) {
    const struct ht_capture *capture = side->capture;
    ht_auto_free uint32_t *ids = tags_of_frames(model, side);
    for (size_t row = 1; row < capture->rows.count; row++) {
        uint32_t node = capture->rows.items[row].node;
        struct ht_stack_tags tags = ht_tags_of_stack(capture, node);
        ht_auto_free char *set = NULL;
        for (size_t i = 0; i < tags.count; i++) {
            ht_auto_free char *inner = set;
            set = ht_format("%u%s%s", ids[tags.frames[i]], inner ? "," : "", inner ? inner : "");
        }
        side->tag_choices[node] = set ? ht_dictionary_add(&model->tag_sets, set) : 0;
    }
}

void ht_page_offer_work(struct ht_page_model *model, struct ht_page_side *side) {
    side->task_choices = ht_new(uint32_t, side->capture->nodes.count);
    side->tag_choices = ht_new(uint32_t, side->capture->nodes.count);
    if (ht_capture_has_tasks(side->capture))
        offer_tasks(model, side);
    if (ht_capture_has_tags(side->capture))
        offer_tags(model, side);
}
