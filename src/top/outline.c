// Lays the callers and callees of the focus out as lines, as far as they are open.
#include "top/model.h"

#include "base/hash.h"

// How many levels below the last that the user opened may open by themselves.
enum { LEVELS_BESIDE_FOCUS = 3, LEVELS_FROM_ROOT = 8 };

// A call that is yet to get its line.
struct waiting {
    struct ht_call call;
    ht_identity parent_path;
    uint32_t depth, free_levels;
    bool is_dominant;
};

struct outline {
    struct ht_top_model *model;
    enum ht_direction direction;
    HT_VECTOR(struct waiting) stack;
};

static int in_order(const void *a, const void *b, void *model) {
    const struct ht_call *first = a, *second = b;
    int order = ht_top_compare(model, &first->gauges, &second->gauges);
    return order ? order : ht_order(first->member, second->member);
}

// Returns what they add up to.
static struct ht_gauges push_calls(struct outline *outline, const struct ht_call *parent, struct waiting common) {
    struct ht_top_model *model = outline->model;
    ht_auto_vector ht_calls calls = ht_calls_from(&model->calls, parent, outline->direction);
    qsort_r(calls.items, calls.count, sizeof *calls.items, in_order, model);
    struct ht_gauges sum = {0};
    for (size_t i = calls.count; i--;) {
        common.call = calls.items[i];
        common.is_dominant =
            calls.count == 1 || (!i && 2 * common.call.gauges.of[model->order] > parent->gauges.of[model->order]);
        ht_gauges_add(&sum, &common.call.gauges);
        ht_vector_push(&outline->stack, common);
    }
    return sum;
}

static uint32_t default_free_levels(const struct ht_top_model *model) {
    return model->nav.focus ? LEVELS_BESIDE_FOCUS : LEVELS_FROM_ROOT;
}

static void add_next_call(struct outline *outline) {
    struct ht_top_model *model = outline->model;
    struct waiting next = outline->stack.items[--outline->stack.count];
    struct ht_top_line line = {next.call.gauges, next.call.member, .kind = HT_LINE_CALL, .depth = next.depth};
    line.path =
        ht_hash_mix(next.parent_path + ht_group_identity(&model->stacks.places, model->nav.by, line.member)) | 1;
    line.leads_on = ht_call_leads_on(&model->calls, &next.call, outline->direction);
    enum ht_fold fold = ht_map_get(&model->folds, line.path);
    line.is_open = line.leads_on && (fold ? fold == HT_FOLD_OPENED : next.is_dominant && next.free_levels);
    ht_vector_push(&model->lines, line);
    if (line.is_open)
        push_calls(outline, &next.call,
                   (struct waiting){.parent_path = line.path,
                                    .depth = line.depth + 1,
                                    .free_levels = fold ? default_free_levels(model) : next.free_levels - 1});
    ht_vector_free(&next.call.strands);
}

// Returns what the first level adds up to.
static struct ht_gauges add_section(struct ht_top_model *model, const struct ht_call *focus,
                                    enum ht_direction direction) {
    enum ht_line_kind kind = direction == HT_TO_CALLERS ? HT_LINE_CALLERS : HT_LINE_CALLEES;
    ht_identity path = ht_hash_mix(model->nav.focus + kind) | 1;
    if (model->nav.focus && ht_call_leads_on(&model->calls, focus, direction))
        ht_vector_push(&model->lines, (struct ht_top_line){.kind = kind, .path = path});
    struct outline outline = {model, direction};
    struct ht_gauges sum =
        push_calls(&outline, focus, (struct waiting){.parent_path = path, .free_levels = default_free_levels(model)});
    while (outline.stack.count)
        add_next_call(&outline);
    ht_vector_free(&outline.stack);
    return sum;
}

static bool is_focus(const void *context, uint32_t member) {
    const struct ht_top_model *model = context;
    return ht_group_identity(&model->stacks.places, model->nav.by, member) == model->nav.focus;
}

void ht_outline_tree(struct ht_top_model *model) {
    struct ht_call focus = ht_call_focus(&model->calls, model->nav.focus ? is_focus : NULL, model);
    if (focus.member) {
        ht_vector_push(&model->lines, (struct ht_top_line){focus.gauges, focus.member, .kind = HT_LINE_FOCUS});
        add_section(model, &focus, HT_TO_CALLERS);
    }
    size_t callees_start = model->lines.count;
    struct ht_gauges passed_on = add_section(model, &focus, HT_TO_CALLEES);
    struct ht_top_line itself = {.member = focus.member, .kind = HT_LINE_ITSELF, .path = model->nav.focus};
    for (size_t gauge = 0; gauge < HT_GAUGE_COUNT; gauge++) {
        double rest = focus.gauges.of[gauge] - passed_on.of[gauge];
        // The two sums were made in different orders.
        itself.gauges.of[gauge] = fabs(rest) > 1e-12 * fabs(focus.gauges.of[gauge]) ? rest : 0;
    }
    if (focus.member && model->lines.count > callees_start && !ht_gauges_are_zero(&itself.gauges))
        ht_vector_push(&model->lines, itself);
    ht_vector_free(&focus.strands);
}
