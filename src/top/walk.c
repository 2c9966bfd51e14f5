#include "top/walk.h"

void ht_walk_move(struct ht_top_model *board, ptrdiff_t distance) {
    ht_top_model_refresh(board);
    if (!board->lines.count)
        return;
    ptrdiff_t index = ht_max(ht_min((ptrdiff_t)board->cursor + distance, (ptrdiff_t)board->lines.count - 1), 0);
    // A heading is neither the first line nor the last.
    if (ht_top_model_line_is_heading(&board->lines.items[index]))
        index += distance < 0 ? -1 : 1;
    ht_top_model_choose(board, (size_t)index);
}

void ht_walk_arrive(struct ht_top_model *board, struct ht_spot spot) {
    bool has_same_rows = spot.pid == board->spot.pid && spot.thread == board->spot.thread;
    bool has_same_sums = spot.by == board->spot.by && spot.is_tree == board->spot.is_tree;
    ht_top_model_spoil(board, has_same_sums ? HT_STALE_LINES : HT_STALE_SUMS);
    ht_top_model_spoil(board, has_same_rows ? HT_FRESH : HT_STALE_FIGURES);
    board->spot = spot;
}

static void go_to(struct ht_top_model *board, struct ht_spot spot) {
    ht_vector_push(&board->trail, board->spot);
    ht_walk_arrive(board, spot);
}

void ht_walk_to_view(struct ht_top_view *view, enum ht_view kind) {
    view->resting_view = view->board.query.selection.view = kind;
    view->board.query.selection.at_ns = 0;
    view->has_chosen_view = true;
    ht_top_model_spoil(&view->board, HT_STALE_FIGURES);
}

void ht_walk_back(struct ht_top_view *view) {
    struct ht_top_model *board = &view->board;
    if (*board->spot.filter) {
        *board->spot.filter = '\0';
        ht_top_model_spoil(board, HT_STALE_LINES);
    } else if (board->trail.count) {
        ht_walk_arrive(board, board->trail.items[--board->trail.count]);
    } else if (board->query.selection.view == HT_VIEW_MOMENT) {
        ht_walk_to_view(view, view->resting_view);
    }
}

void ht_walk_enter(struct ht_top_view *view) {
    struct ht_top_model *board = &view->board;
    const struct ht_capture *capture = board->query.capture;
    ht_top_model_refresh(board);
    const struct ht_top_model_line *line = ht_top_model_chosen(board);
    if (!line || (line->kind != HT_LINE_GROUP && line->kind != HT_LINE_CALL))
        return;
    struct ht_spot spot = {HT_BY_LINE, board->spot.pid, board->spot.thread};
    if (board->spot.by == HT_BY_ALLOCATOR) {
        view->message = "an allocator has no callers of its own; g groups by something else";
        return;
    }
    if (board->spot.by == HT_BY_PROCESS && capture->processes.items[line->member].folded_count) {
        view->message = "folded processes cannot be shown apart from the others";
        return;
    }
    if (board->spot.by == HT_BY_PROCESS) {
        spot.pid = capture->processes.items[line->member].pid;
    } else if (board->spot.by == HT_BY_THREAD) {
        const char *name = ht_thread_name(capture, line->member);
        spot.thread = ht_dictionary_text(&board->thread_names, ht_dictionary_add(&board->thread_names, name));
    } else {
        spot.by = board->spot.by;
        spot.is_tree = true;
        spot.focus = ht_top_model_identity(board, spot.by, line->member);
    }
    go_to(board, spot);
}

static void fold(struct ht_top_model *board, const struct ht_top_model_line *line, enum ht_fold how) {
    *ht_map_insert(&board->folds, line->path) = how;
    ht_top_model_spoil(board, HT_STALE_LINES);
}

void ht_walk_right(struct ht_top_view *view) {
    struct ht_top_model *board = &view->board;
    ht_top_model_refresh(board);
    const struct ht_top_model_line *line = ht_top_model_chosen(board);
    if (!board->spot.is_tree)
        ht_walk_enter(view);
    else if (line && line->leads_on && !line->is_open)
        fold(board, line, HT_FOLD_OPENED);
    else if (line && (line->is_open || line->kind == HT_LINE_FOCUS))
        ht_walk_move(board, 1);
}

void ht_walk_left(struct ht_top_view *view) {
    struct ht_top_model *board = &view->board;
    ht_top_model_refresh(board);
    const struct ht_top_model_line *line = ht_top_model_chosen(board);
    if (line && line->is_open) {
        fold(board, line, HT_FOLD_CLOSED);
    } else if (line && board->spot.is_tree && board->cursor) {
        size_t parent = line->depth ? board->cursor - 1 : 0;
        while (parent && board->lines.items[parent].depth >= line->depth)
            parent--;
        ht_top_model_choose(board, parent);
    } else if (board->trail.count) {
        ht_walk_back(view);
    }
}

void ht_walk_leave_trees(struct ht_top_model *board) {
    while (board->spot.is_tree && board->trail.count)
        ht_walk_arrive(board, board->trail.items[--board->trail.count]);
}

void ht_walk_toggle_tree(struct ht_top_model *board) {
    struct ht_spot spot = board->spot;
    if (spot.is_tree)
        ht_walk_leave_trees(board);
    else
        go_to(board, (struct ht_spot){spot.by <= HT_BY_PACKAGE ? spot.by : HT_BY_LINE, spot.pid, spot.thread,
                                      .is_tree = true});
}
