#include "top/walk.h"

void ht_walk_move(struct ht_top_model *model, ptrdiff_t distance) {
    ht_top_refresh(model);
    if (!model->lines.count)
        return;
    ptrdiff_t index = ht_max(ht_min((ptrdiff_t)model->cursor + distance, (ptrdiff_t)model->lines.count - 1), 0);
    // A heading is neither the first line nor the last.
    if (ht_top_line_is_heading(&model->lines.items[index]))
        index += distance < 0 ? -1 : 1;
    ht_top_choose(model, (size_t)index);
}

void ht_walk_arrive(struct ht_top_model *model, struct ht_top_nav nav) {
    bool has_same_rows = nav.pid == model->nav.pid && nav.thread == model->nav.thread &&
                         memcmp(&nav.tags, &model->nav.tags, sizeof nav.tags) == 0;
    bool has_same_sums = nav.by == model->nav.by && nav.is_tree == model->nav.is_tree;
    ht_top_invalidate(model, has_same_sums ? HT_STALE_LINES : HT_STALE_SUMS);
    ht_top_invalidate(model, has_same_rows ? HT_FRESH : HT_STALE_FIGURES);
    model->nav = nav;
}

static void go_to(struct ht_top_model *model, struct ht_top_nav nav) {
    ht_vector_push(&model->back_stack, model->nav);
    ht_walk_arrive(model, nav);
}

void ht_walk_to_view(struct ht_top_view *view, enum ht_view kind) {
    view->base_view = view->model.query.selection.view = kind;
    view->model.query.selection.at_ns = 0;
    view->has_chosen_view = true;
    ht_top_invalidate(&view->model, HT_STALE_FIGURES);
}

void ht_walk_back(struct ht_top_view *view) {
    struct ht_top_model *model = &view->model;
    if (*model->nav.filter) {
        *model->nav.filter = '\0';
        ht_top_invalidate(model, HT_STALE_LINES);
    } else if (model->back_stack.count) {
        ht_walk_arrive(model, model->back_stack.items[--model->back_stack.count]);
    } else if (model->query.selection.view == HT_VIEW_MOMENT) {
        ht_walk_to_view(view, view->base_view);
    }
}

void ht_walk_enter(struct ht_top_view *view) {
    struct ht_top_model *model = &view->model;
    const struct ht_capture *capture = model->query.capture;
    ht_top_refresh(model);
    const struct ht_top_line *line = ht_top_chosen(model);
    if (!line || (line->kind != HT_LINE_GROUP && line->kind != HT_LINE_CALL))
        return;
    struct ht_top_nav nav = {HT_BY_LINE, model->nav.pid, model->nav.thread, model->nav.tags};
    if (model->nav.by == HT_BY_ALLOCATOR) {
        view->message = "an allocator has no callers of its own; g groups by something else";
        return;
    }
    if (model->nav.by >= HT_BY_TASK && !line->member) {
        view->message = "work with no task or no tag cannot be shown apart from the rest";
        return;
    }
    if (model->nav.by == HT_BY_PROCESS && capture->processes.items[line->member].folded_count) {
        view->message = "folded processes cannot be shown apart from the others";
        return;
    }
    if (model->nav.by == HT_BY_PROCESS) {
        nav.pid = capture->processes.items[line->member].pid;
    } else if (model->nav.by == HT_BY_THREAD) {
        const char *name = ht_thread_name(capture, line->member);
        nav.thread = ht_dictionary_text(&model->chosen_names, ht_dictionary_add(&model->chosen_names, name));
    } else if (model->nav.by == HT_BY_TAG) {
        ht_auto_free char *pair = ht_group_name(&model->stacks.places, HT_BY_TAG, line->member);
        const char *kept = ht_dictionary_text(&model->chosen_names, ht_dictionary_add(&model->chosen_names, pair));
        if (!ht_tag_filter_add(&nav.tags, kept, &(struct ht_error){0})) {
            view->message = "no more tags can be chosen at once";
            return;
        }
    } else {
        nav.by = model->nav.by == HT_BY_TASK ? HT_BY_FUNCTION : model->nav.by;
        nav.is_tree = true;
        nav.focus = ht_group_identity(&model->stacks.places, nav.by, line->member);
    }
    go_to(model, nav);
}

void ht_walk_to_line(struct ht_top_model *model, uint32_t place) {
    go_to(model, (struct ht_top_nav){HT_BY_LINE, model->nav.pid, .is_tree = true,
                                     .focus = ht_group_identity(&model->stacks.places, HT_BY_LINE, place)});
}

static void fold(struct ht_top_model *model, const struct ht_top_line *line, enum ht_fold how) {
    *ht_map_insert(&model->folds, line->path) = how;
    ht_top_invalidate(model, HT_STALE_LINES);
}

void ht_walk_right(struct ht_top_view *view) {
    struct ht_top_model *model = &view->model;
    ht_top_refresh(model);
    const struct ht_top_line *line = ht_top_chosen(model);
    if (!model->nav.is_tree)
        ht_walk_enter(view);
    else if (line && line->leads_on && !line->is_open)
        fold(model, line, HT_FOLD_OPENED);
    else if (line && (line->is_open || line->kind == HT_LINE_FOCUS))
        ht_walk_move(model, 1);
}

void ht_walk_left(struct ht_top_view *view) {
    struct ht_top_model *model = &view->model;
    ht_top_refresh(model);
    const struct ht_top_line *line = ht_top_chosen(model);
    if (line && line->is_open) {
        fold(model, line, HT_FOLD_CLOSED);
    } else if (line && model->nav.is_tree && model->cursor) {
        size_t parent = line->depth ? model->cursor - 1 : 0;
        while (parent && model->lines.items[parent].depth >= line->depth)
            parent--;
        ht_top_choose(model, parent);
    } else if (model->back_stack.count) {
        ht_walk_back(view);
    }
}

void ht_walk_leave_trees(struct ht_top_model *model) {
    while (model->nav.is_tree && model->back_stack.count)
        ht_walk_arrive(model, model->back_stack.items[--model->back_stack.count]);
}

void ht_walk_toggle_tree(struct ht_top_model *model) {
    struct ht_top_nav nav = model->nav;
    if (nav.is_tree)
        ht_walk_leave_trees(model);
    else
        go_to(model, (struct ht_top_nav){nav.by <= HT_BY_PACKAGE ? nav.by : HT_BY_LINE, nav.pid, nav.thread, nav.tags,
                                         .is_tree = true});
}
