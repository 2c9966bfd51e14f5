// The keys that choose what the model shows: its order, grouping, view, frames and time.
#include "base/clock.h"
#include "profile/tasks.h"
#include "top/walk.h"

enum { SHORT_STEPS = 60, LONG_STEPS = 10 };

static unsigned cycled(unsigned index, unsigned count, bool is_forward) {
    return (index + (is_forward ? 1 : count - 1)) % count;
}

static bool is_offered(const struct ht_top_model *model, enum ht_grouping by) {
    if (by == HT_BY_ALLOCATOR)
        return !ht_view_is_time(model->query.selection.view);
    if (by == HT_BY_TASK)
        return ht_capture_has_tasks(model->query.capture);
    return by != HT_BY_TAG || ht_capture_has_tags(model->query.capture);
}

static void next_grouping(struct ht_top_model *model, bool is_forward) {
    struct ht_top_nav nav = model->nav;
    do
        nav.by = cycled(nav.by, nav.is_tree ? HT_BY_PACKAGE + 1 : HT_BY_COUNT, is_forward);
    while (!is_offered(model, nav.by));
    nav.chosen = 0;
    if (nav.focus) {
        ht_top_refresh(model);
        nav.focus = model->lines.count ? ht_group_identity(&model->stacks.places, nav.by, model->lines.items[0].member)
                                       : nav.focus;
    }
    ht_walk_arrive(model, nav);
}

static void next_view(struct ht_top_view *view, bool is_forward) {
    static const enum ht_view views[] = {HT_VIEW_END,      HT_VIEW_PEAK, HT_VIEW_ALLOCATED, HT_VIEW_TEMPORARY,
                                         HT_VIEW_RESIDENT, HT_VIEW_CPU,  HT_VIEW_WALL};
    const struct ht_top_model *model = &view->model;
    unsigned index = 0;
    while (index + 1 < HT_COUNT(views) && views[index] != view->base_view)
        index++;
    for (size_t tries = 0; tries < HT_COUNT(views); tries++) {
        index = cycled(index, HT_COUNT(views), is_forward);
        if (!ht_view_lack(model->query.capture, views[index]) &&
            !(model->nav.by == HT_BY_ALLOCATOR && ht_view_is_time(views[index]))) {
            ht_walk_to_view(view, views[index]);
            return;
        }
    }
}

static void next_order(struct ht_top_model *model, bool is_forward) {
    do
        model->order = cycled(model->order, HT_GAUGE_CPU + 1, is_forward);
    while (!ht_top_has_gauge(model, model->order));
    model->nav.chosen = 0;
    ht_top_invalidate(model, HT_STALE_LINES);
}

static void next_rate_window(struct ht_top_model *model) {
    static const int64_t windows_ns[] = {2 * HT_SECOND, 10 * HT_SECOND, 60 * HT_SECOND, 600 * HT_SECOND};
    size_t index = 0;
    while (index < HT_COUNT(windows_ns) && windows_ns[index] <= model->rate_window_ns)
        index++;
    bool is_whole = index == HT_COUNT(windows_ns) ||
                    (model->reader->has_ended && windows_ns[index] >= ht_top_run(model)->duration_ns);
    model->rate_window_ns = is_whole ? 0 : windows_ns[index];
    model->skips_start = false;
    ht_top_invalidate(model, HT_STALE_FIGURES);
}

// Goes from tick to tick, since nothing is known between them. Past the last, it is the end again.
static void step_in_time(struct ht_top_view *view, bool is_forward, int steps_in_run) {
    struct ht_top_model *model = &view->model;
    view->message = ht_view_lack(model->query.capture, HT_VIEW_MOMENT);
    ht_top_refresh(model);
    const ht_usage_series *usage = &model->usage;
    if (view->message || !usage->count)
        return;
    int64_t first_ns = usage->items[0].time_ns, last_ns = usage->items[usage->count - 1].time_ns;
    int64_t now_ns = ht_top_has_moment(model) ? model->activity.profile.time_ns : last_ns;
    int64_t step_ns = ht_max(ht_minus(last_ns, first_ns) / steps_in_run, 1);
    int64_t wanted_ns = is_forward ? ht_plus(now_ns, step_ns) : ht_minus(now_ns, step_ns);
    size_t index = 0;
    while (index < usage->count && usage->items[index].time_ns < wanted_ns)
        index++;
    if (is_forward && index + 1 >= usage->count) {
        ht_walk_to_view(view, HT_VIEW_END);
        return;
    }
    view->has_chosen_view = true;
    model->query.selection.view = HT_VIEW_MOMENT;
    model->query.selection.at_ns = usage->items[is_forward || !index ? index : index - 1].time_ns;
    ht_top_invalidate(model, HT_STALE_FIGURES);
}

static void show_everything(struct ht_top_view *view) {
    struct ht_top_model *model = &view->model;
    model->back_stack.count = 0;
    model->query.selection = (struct ht_selection){0};
    ht_walk_arrive(model, (struct ht_top_nav){model->nav.by});
    ht_walk_to_view(view, view->base_view);
}

void ht_top_press_for_choice(struct ht_top_view *view, int key) {
    struct ht_top_model *model = &view->model;
    switch (key) {
    case 's':
    case 'S':
        next_order(model, key == 's');
        break;
    case 'r':
        model->is_reversed = !model->is_reversed;
        ht_top_invalidate(model, HT_STALE_LINES);
        break;
    case 'g':
    case 'G':
        next_grouping(model, key == 'g');
        break;
    case 'v':
    case 'V':
        next_view(view, key == 'v');
        break;
    case 'f':
        model->query.frames = cycled(model->query.frames, HT_FRAMES_COUNT, true);
        ht_top_invalidate(model, HT_STALE_FIGURES);
        break;
    case 'w':
        next_rate_window(model);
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
        view->is_paused = !view->is_paused && !model->reader->has_ended;
        break;
    default:
        break;
    }
}
