#include "profile/objects/choice.h"

#include <math.h>

static double merit_of(const struct ht_snapshot *snapshot, const struct ht_selection *selection) {
    if (ht_selection_is_moment(selection))
        return -fabs((double)snapshot->time_ns - (double)selection->at_ns);
    return (double)(selection->view == HT_VIEW_END ? snapshot->time_ns : snapshot->bytes);
}

// Of two snapshots at much the same height, the later has the large blocks with the names that they went on to get.
static bool is_better(const struct ht_snapshot *snapshot, const struct ht_snapshot *best,
                      const struct ht_selection *selection) {
    bool is_level = !ht_selection_is_moment(selection) && selection->view != HT_VIEW_END &&
                    fabs((double)snapshot->bytes - (double)best->bytes) < (double)best->bytes / 200;
    return is_level ? snapshot->time_ns >= best->time_ns : merit_of(snapshot, selection) >= merit_of(best, selection);
}

uint32_t ht_choose_snapshot(const struct ht_capture *capture, const struct ht_selection *selection) {
    const struct ht_snapshot *snapshots = capture->snapshots.items;
    ht_auto_free uint32_t *offers = ht_new(uint32_t, capture->processes.count);
    for (uint32_t id = 1; id < capture->snapshots.count; id++) {
        uint32_t *offer = &offers[capture->images.items[snapshots[id].image].process];
        if (ht_selection_has_image(selection, capture, snapshots[id].image) &&
            (!*offer || is_better(&snapshots[id], &snapshots[*offer], selection)))
            *offer = id;
    }
    uint32_t best = 0;
    for (size_t process = 0; process < capture->processes.count; process++)
        if (offers[process] && (!best || snapshots[offers[process]].bytes > snapshots[best].bytes))
            best = offers[process];
    return best;
}
