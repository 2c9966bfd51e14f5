// The keys that choose what the board shows: its order, grouping, view, frames and time.
#include "base/clock.h"
#include "top/walk.h"

enum { SHORT_STEPS = 60, LONG_STEPS = 10 };

static unsigned cycled(unsigned index, unsigned count, bool is_forward) {
    return (index + (is_forward ? 1 : count - 1)) % count;
}

static void next_grouping(struct ht_top_model *board, bool is_forward) {
    struct ht_spot spot = board->spot;
    bool has_allocators = !ht_view_is_time(board->query.selection.view);
    unsigned in_table = has_allocators ? HT_BY_COUNT : HT_BY_ALLOCATOR;
    spot.by = cycled(spot.by, spot.is_tree ? HT_BY_PACKAGE + 1 : in_table, is_forward);
    spot.chosen = 0;
    if (spot.focus) {
        ht_top_model_refresh(board);
        spot.focus =
            board->lines.count ? ht_top_model_identity(board, spot.by, board->lines.items[0].member) : spot.focus;
    }
    ht_walk_arrive(board, spot);
}

static void next_view(struct ht_top_view *view, bool is_forward) {
    static const enum ht_view views[] = {HT_VIEW_END,      HT_VIEW_PEAK, HT_VIEW_ALLOCATED, HT_VIEW_TEMPORARY,
                                         HT_VIEW_RESIDENT, HT_VIEW_CPU,  HT_VIEW_WALL};
    const struct ht_top_model *board = &view->board;
    unsigned index = 0;
    while (index + 1 < HT_COUNT(views) && views[index] != view->resting_view)
        index++;
    for (size_t tries = 0; tries < HT_COUNT(views); tries++) {
        index = cycled(index, HT_COUNT(views), is_forward);
        if (!ht_view_lack(board->query.capture, views[index]) &&
            !(board->spot.by == HT_BY_ALLOCATOR && ht_view_is_time(views[index]))) {
            ht_walk_to_view(view, views[index]);
            return;
        }
    }
}

static void next_order(struct ht_top_model *board, bool is_forward) {
    do
        board->order = cycled(board->order, HT_GAUGE_CPU + 1, is_forward);
    while (!ht_top_model_has_gauge(board, board->order));
    board->spot.chosen = 0;
    ht_top_model_spoil(board, HT_STALE_LINES);
}

static void next_span(struct ht_top_model *board) {
    static const int64_t spans_ns[] = {2 * HT_SECOND, 10 * HT_SECOND, 60 * HT_SECOND, 600 * HT_SECOND};
    size_t index = 0;
    while (index < HT_COUNT(spans_ns) && spans_ns[index] <= board->span_ns)
        index++;
    bool is_whole = index == HT_COUNT(spans_ns) ||
                    (board->reader->has_ended && spans_ns[index] >= ht_top_model_run(board)->duration_ns);
    board->span_ns = is_whole ? 0 : spans_ns[index];
    board->skips_start = false;
    ht_top_model_spoil(board, HT_STALE_FIGURES);
}

// Goes from tick to tick, since nothing is known between them. Past the last, it is the end again.
static void step_in_time(struct ht_top_view *view, bool is_forward, int steps_in_run) {
    struct ht_top_model *board = &view->board;
    view->message = ht_view_lack(board->query.capture, HT_VIEW_MOMENT);
    ht_top_model_refresh(board);
    const ht_usage_series *history = &board->history;
    if (view->message || !history->count)
        return;
    int64_t first_ns = history->items[0].time_ns, last_ns = history->items[history->count - 1].time_ns;
    int64_t now_ns = ht_top_model_has_moment(board) ? board->activity.profile.time_ns : last_ns;
    int64_t step_ns = ht_max(ht_minus(last_ns, first_ns) / steps_in_run, 1);
    int64_t wanted_ns = is_forward ? ht_plus(now_ns, step_ns) : ht_minus(now_ns, step_ns);
    size_t index = 0;
    while (index < history->count && history->items[index].time_ns < wanted_ns)
        index++;
    if (is_forward && index + 1 >= history->count) {
        ht_walk_to_view(view, HT_VIEW_END);
        return;
    }
    view->has_chosen_view = true;
    board->query.selection.view = HT_VIEW_MOMENT;
    board->query.selection.at_ns = history->items[is_forward || !index ? index : index - 1].time_ns;
    ht_top_model_spoil(board, HT_STALE_FIGURES);
}

static void show_everything(struct ht_top_view *view) {
    struct ht_top_model *board = &view->board;
    board->trail.count = 0;
    board->query.selection = (struct ht_selection){0};
    ht_walk_arrive(board, (struct ht_spot){board->spot.by});
    ht_walk_to_view(view, view->resting_view);
}

void ht_top_press_for_choice(struct ht_top_view *view, int key) {
    struct ht_top_model *board = &view->board;
    switch (key) {
    case 's':
    case 'S':
        next_order(board, key == 's');
        break;
    case 'r':
        board->is_reversed = !board->is_reversed;
        ht_top_model_spoil(board, HT_STALE_LINES);
        break;
    case 'g':
    case 'G':
        next_grouping(board, key == 'g');
        break;
    case 'v':
    case 'V':
        next_view(view, key == 'v');
        break;
    case 'f':
        board->query.frames = cycled(board->query.frames, HT_FRAMES_COUNT, true);
        ht_top_model_spoil(board, HT_STALE_FIGURES);
        break;
    case 'w':
        next_span(board);
        break;
    case 'z':
        view->is_zoomed = !view->is_zoomed;
        break;
    case '[':
    case ']':
    case '{':
    case '}':
        step_in_time(view, key == ']' || key == '}', key == '[' || key == ']' ? SHORT_STEPS : LONG_STEPS);
        break;
    case 'a':
        show_everything(view);
        break;
    case 'p':
    case ' ':
        view->is_paused = !view->is_paused && !board->reader->has_ended;
        break;
    default:
        break;
    }
}
