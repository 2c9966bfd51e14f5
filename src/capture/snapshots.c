#include "capture/snapshots.h"

#include "capture/renumbering.h"

static const struct ht_snapshot *snapshot_of_stack(const struct ht_capture *capture, size_t stack) {
    return &capture->snapshots.items[capture->holders.items[capture->holder_stacks.items[stack].holder].snapshot];
}

static bool has_share(int64_t bytes, const struct ht_snapshot *snapshot, double least_share) {
    return (double)bytes >= least_share * (double)snapshot->bytes;
}

// A holder stays if it has that share with those under it, or one that stays names it. The caller frees the marks.
static bool *large_holders(const struct ht_capture *capture, double least_share) {
    ht_auto_free int64_t *bytes = ht_new(int64_t, capture->holders.count);
    bool *stays = ht_new(bool, capture->holders.count);
    for (size_t id = capture->holders.count - 1; id; id--) {
        const struct ht_holder *holder = &capture->holders.items[id];
        bytes[id] = ht_plus(bytes[id], holder->bytes);
        bytes[holder->parent] = ht_plus(bytes[holder->parent], bytes[id]);
        stays[id] |= holder->kind == HT_HOLDER_SMALL || holder->kind >= HT_HOLDER_GARBAGE ||
                     has_share(bytes[id], &capture->snapshots.items[holder->snapshot], least_share);
        stays[holder->parent] |= stays[id];
        for (size_t i = 0; i < HT_MOST_SHARERS; i++)
            stays[holder->sharers[i]] |= stays[id];
    }
    return stays;
}

// Each of the others gives all that it has to the nearest above it that stays, or to its snapshot's small holders.
static void merge_holders(struct ht_capture *capture, const bool *stays) {
    struct ht_holder *holders = capture->holders.items;
    ht_auto_free uint32_t *heirs = ht_new(uint32_t, capture->holders.count);
    for (uint32_t id = 1, small = 0; id < capture->holders.count; id++) {
        small = holders[id].kind == HT_HOLDER_SMALL ? id : small;
        if (stays[id]) {
            heirs[id] = id;
            continue;
        }
        heirs[id] = holders[id].parent ? heirs[holders[id].parent] : small;
        if (heirs[id]) {
            holders[heirs[id]].bytes = ht_plus(holders[heirs[id]].bytes, holders[id].bytes);
            holders[heirs[id]].count = ht_plus(holders[heirs[id]].count, holders[id].count);
        }
    }
    ht_vector_each (type, &capture->holder_types)
        type->holder = heirs[type->holder];
    ht_vector_each (stack, &capture->holder_stacks)
        stack->holder = heirs[stack->holder];
}

static void keep(struct ht_capture *capture, const bool *stays, double least_share) {
    HT_AUTO_RENUMBERING struct ht_renumbering renumbering = {0};
    size_t most = ht_max(ht_max(capture->holder_types.count, capture->holder_stacks.count), capture->holders.count);
    ht_auto_free bool *record_stays = ht_new(bool, most);
    ht_auto_free bool *is_large = large_holders(capture, least_share);
    merge_holders(capture, is_large);
    for (size_t id = 1; id < capture->holder_stacks.count; id++) {
        const struct ht_snapshot *snapshot = snapshot_of_stack(capture, id);
        record_stays[id] = stays[snapshot - capture->snapshots.items] &&
                           has_share(capture->holder_stacks.items[id].bytes, snapshot, least_share);
    }
    ht_keep_records(capture, HT_TABLE_HOLDER_STACKS, record_stays, &renumbering);
    for (size_t id = 1; id < capture->holder_types.count; id++) {
        const struct ht_holder_type *type = &capture->holder_types.items[id];
        record_stays[id] =
            stays[type->snapshot] && has_share(type->bytes, &capture->snapshots.items[type->snapshot], least_share);
    }
    ht_keep_records(capture, HT_TABLE_HOLDER_TYPES, record_stays, &renumbering);
    for (size_t id = 1; id < capture->holders.count; id++)
        record_stays[id] = stays[capture->holders.items[id].snapshot] && is_large[id];
    ht_keep_records(capture, HT_TABLE_HOLDERS, record_stays, &renumbering);
    ht_keep_records(capture, HT_TABLE_SNAPSHOTS, stays, &renumbering);
}

void ht_keep_snapshots(struct ht_capture *capture, const bool *stays) {
    keep(capture, stays, 0);
}

void ht_keep_snapshots_of(struct ht_capture *capture, const bool *image_stays) {
    ht_auto_free bool *stays = ht_new(bool, capture->snapshots.count);
    for (size_t id = 1; id < capture->snapshots.count; id++)
        stays[id] = image_stays[capture->snapshots.items[id].image];
    keep(capture, stays, 0);
}

struct candidate {
    uint32_t id;
    int64_t bytes;
};

static int by_falling_bytes(const void *a, const void *b) {
    const struct candidate *first = a, *second = b;
    int order = ht_order(second->bytes, first->bytes);
    return order ? order : ht_order(second->id, first->id);
}

// The caller frees it.
static bool *choose(const struct ht_capture *capture, size_t most) {
    const struct ht_snapshot *snapshots = capture->snapshots.items;
    size_t count = capture->snapshots.count;
    ht_auto_free uint32_t *largest = ht_new(uint32_t, capture->images.count);
    ht_auto_free uint32_t *last = ht_new(uint32_t, capture->images.count);
    for (uint32_t id = 1; id < count; id++) {
        uint32_t image = snapshots[id].image;
        largest[image] = largest[image] && snapshots[largest[image]].bytes > snapshots[id].bytes ? largest[image] : id;
        last[image] = id;
    }
    ht_auto_vector HT_VECTOR(struct candidate) foremost = {0};
    ht_auto_vector ht_ids others = {0};
    for (uint32_t id = 1; id < count; id++) {
        if (id == largest[snapshots[id].image] || id == last[snapshots[id].image])
            ht_vector_push(&foremost, (struct candidate){id, snapshots[id].bytes});
        else
            ht_vector_push(&others, id);
    }
    ht_vector_sort(&foremost, by_falling_bytes);
    bool *stays = ht_new(bool, count);
    size_t taken = ht_min(foremost.count, most), room = ht_min(most - taken, others.count);
    for (size_t i = 0; i < taken; i++)
        stays[foremost.items[i].id] = true;
    for (size_t i = 0; i < room; i++)
        stays[others.items[i * others.count / room]] = true;
    return stays;
}

void ht_thin_snapshots(struct ht_capture *capture, size_t most) {
    ht_auto_free bool *stays = choose(capture, most);
    keep(capture, stays, 0);
}

void ht_abridge_snapshots(struct ht_capture *capture, double least_share) {
    // A snapshot takes about as much room as a hundred stacks. Two stay for as long as stacks of a tenth do.
    double most = least_share > 0.1 ? 0 : ht_min(2 + 0.001 / least_share, (double)capture->snapshots.count);
    ht_auto_free bool *stays = choose(capture, (size_t)most);
    keep(capture, stays, least_share);
}
