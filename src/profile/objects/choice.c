#include "profile/objects/choice.h"

#include <math.h>

static double merit_of(const struct ht_snapshot *snapshot, const struct ht_selection *selection) {
    if (ht_selection_is_moment(selection))
        return -fabs((double)snapshot->time_ns - (double)selection->at_ns);
    return (double)(selection->view == HT_VIEW_END ? snapshot->time_ns : snapshot->bytes);
}

uint32_t ht_choose_snapshot(const struct ht_capture *capture, const struct ht_selection *selection) {
    const struct ht_snapshot *snapshots = capture->snapshots.items;
    ht_auto_free uint32_t *offers = ht_new(uint32_t, capture->processes.count);
    for (uint32_t id = 1; id < capture->snapshots.count; id++) {
        uint32_t *offer = &offers[capture->images.items[snapshots[id].image].process];
        if (ht_selection_has_image(selection, capture, snapshots[id].image) &&
            (!*offer || merit_of(&snapshots[id], selection) >= merit_of(&snapshots[*offer], selection)))
            *offer = id;
    }
    uint32_t best = 0;
    for (size_t process = 0; process < capture->processes.count; process++)
        if (offers[process] && (!best || snapshots[offers[process]].bytes > snapshots[best].bytes))
            best = offers[process];
    return best;
}
