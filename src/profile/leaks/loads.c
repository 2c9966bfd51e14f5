// A load grows just as a leak does. What tells them apart is what the process did meanwhile, and afterwards.
#include "profile/leaks/suspects.h"

// A process that uses this share of a processor may be running flat out, on a machine that is overloaded.
#define LEAST_BUSY_SHARE 0.1

// A loop that builds a table keeps millions of blocks in a second of CPU time, and a server that leaks far fewer.
#define LEAST_TABLE_BLOCKS_PER_CPU_S 500e3

// When the leader's rows rose.
struct rise {
    int64_t from_ns, to_ns;
    double bytes;
    double longest_wait_s, mean_wait_s; // Between two steps.
};

static struct rise rise_of(const struct ht_row_histories *histories, const struct ht_suspect_site *suspect) {
    struct ht_site_history history;
    ht_site_history_of(histories,
                       ht_row_set_where(row, suspect->set, ht_image_of_row(histories->capture, row) == suspect->leader),
                       &history);
    size_t last = history.first_point + history.point_count - 1, from = history.first_point, to, wait = 0, longest = 0,
           steps = 0;
    double base = history.bytes[from], top = history.bytes[last];
    while (from < last && history.bytes[from + 1] <= base + (top - base) / 20)
        from++;
    // A load is over once its line has stopped allocating. A leak under a saw reaches its last level early.
    double slack = (top - base) / 200, all_moved = history.moved_bytes[last];
    for (to = from; to < last && (history.bytes[to] < top - slack || history.moved_bytes[to] < all_moved - 4 * slack);
         to++) {
        wait = history.bytes[to + 1] > history.bytes[to] ? 0 : wait + 1;
        longest = ht_max(longest, wait);
        steps += !wait;
    }
    struct rise rise = {ht_time_of_point(histories, suspect->leader, (double)from),
                        ht_time_of_point(histories, suspect->leader, (double)to), top - base};
    rise.longest_wait_s = ht_seconds(rise.to_ns - rise.from_ns) * (double)(longest + 1) / (double)ht_max(to - from, 1);
    rise.mean_wait_s = ht_seconds(rise.to_ns - rise.from_ns) / (double)ht_max(steps, 1);
    return rise;
}

static bool keeps_much(struct ht_effort effort) {
    return effort.kept_bytes >= effort.allocated_bytes / 4;
}

// A request that leaks keeps a few of its many blocks, however large those are. A loop that builds a table keeps many.
static bool keeps_many(struct ht_effort effort) {
    return effort.kept_bytes >= effort.allocated_bytes / 16 && effort.kept_blocks >= effort.allocated_blocks / 10;
}

static bool gathers(struct ht_effort effort) {
    return keeps_many(effort) && effort.cpu_s > LEAST_BUSY_SHARE * effort.seconds;
}

// As when a table is built by a process that mostly waits, for its input or for a processor.
static bool gathers_when_it_runs(struct ht_effort effort) {
    return keeps_many(effort) && effort.cpu_s > 0 &&
           effort.kept_blocks / HT_ONE_BLOCK >= LEAST_TABLE_BLOCKS_PER_CPU_S * effort.cpu_s;
}

// A process that came and went may have gathered what its one task needs.
static enum ht_verdict judge_passing(const struct ht_lives *lives, const struct ht_suspect_site *suspect) {
    const struct ht_life *life = &lives->items[suspect->leader];
    bool is_worker = life->is_fork && suspect->life_count > 1;
    // A fold has no CPU times, but the processes that were left out of it do.
    struct ht_effort sum = {0};
    for (uint32_t image = 1; image < lives->capture->images.count; image++) {
        const struct ht_life *other = &lives->items[image];
        if (image != suspect->leader && (life->count == 1 || other->count != 1 || other->is_fork != life->is_fork ||
                                         other->command_hash != life->command_hash))
            continue;
        struct ht_effort effort = ht_effort_between(lives, other, other->from_ns, other->to_ns);
        if (effort.cpu_s > 0)
            sum = ht_effort_plus(sum, effort, 1);
    }
    bool is_flat_out = sum.cpu_s > 0 ? sum.cpu_s >= lives->flat_out_share * sum.seconds : life->count > 1;
    if (gathers(sum) || (is_flat_out && !is_worker && (keeps_much(sum) || life->work_s < HT_LONGEST_START_UP_S)))
        return HT_PLATEAU;
    double tree_cpu_s = ht_seconds(lives->capture->ticks.items[lives->capture->ticks.count - 1].usage.cpu_ns);
    return suspect->life_count > 1 || sum.cpu_s > tree_cpu_s / 2 ? HT_GROWING : HT_UNSURE;
}

static enum ht_verdict judge_ending(const struct ht_lives *lives, const struct ht_life *life, struct rise rise) {
    struct ht_effort during = ht_effort_between(lives, life, rise.from_ns, rise.to_ns);
    struct ht_effort after = ht_effort_between(lives, life, rise.to_ns, life->to_ns);
    // The long waits of a loop that gathers are the garbage collector's.
    if (after.seconds < fmax(2 * (gathers(during) ? rise.mean_wait_s : rise.longest_wait_s), during.seconds / 32))
        return HT_GROWING;
    // Python's finalization may collect garbage for a good while before it frees anything.
    bool computes = after.work_cpu_s >= fmax(life->is_python ? 1 : 0.2, during.cpu_s / 32);
    // The end of a rise is known only roughly, so a little of its own work may seem to come after it.
    bool allocates = after.allocated_bytes >= fmax((double)HT_MIB, fmax(rise.bytes, during.allocated_bytes) / 40);
    bool is_more_than_shutdown = after.work_cpu_s >= 0.2 || after.allocated_bytes >= fmax(8.0 * HT_MIB, rise.bytes / 8);
    if (computes || (allocates && is_more_than_shutdown && after.work_cpu_s > during.cpu_s / 32))
        return HT_PLATEAU;
    bool is_flat_out = during.cpu_s >= lives->flat_out_share * during.seconds;
    bool is_new = !lives->capture->images.items[life - lives->items].earlier_bytes;
    bool is_start_up = is_new && rise.from_ns <= ht_plus(life->start_up_ns, (rise.to_ns - rise.from_ns) / 4);
    bool rests = after.seconds > during.seconds / 4;
    if (is_start_up && is_flat_out && rests && during.cpu_s < HT_LONGEST_START_UP_S)
        return HT_PLATEAU;
    // A start-up that waits for a processor shows only in how little CPU time has been used.
    bool is_young = is_new && ht_effort_between(lives, life, life->from_ns, rise.from_ns).cpu_s < HT_LONGEST_START_UP_S;
    if (!gathers(during) && !(is_flat_out && keeps_much(during)))
        return is_young && (rests || allocates) && gathers_when_it_runs(during) ? HT_UNSURE : HT_GROWING;
    if (allocates)
        return is_start_up || after.work_s > after.seconds / 2 ? HT_PLATEAU : HT_UNSURE;
    // A service that has loaded its data and had no request yet looks like a load test that has ended.
    return is_start_up && rests && gathers(during) ? HT_UNSURE : HT_GROWING;
}

void ht_clear_loads(const struct ht_inquiry *inquiry, ht_suspect_sites *suspects) {
    const struct ht_lives *lives = &inquiry->lives;
    ht_auto_free struct rise *rises = ht_new(struct rise, suspects->count);
    ht_auto_free size_t *largest_loads = ht_new(size_t, lives->capture->images.count); // 1 more than a suspect's index.
    for (size_t i = 0; i < suspects->count; i++) {
        struct ht_suspect_site *suspect = &suspects->items[i];
        const struct ht_life *life = &lives->items[suspect->leader];
        if (suspect->verdict != HT_GROWING || !suspect->leader)
            continue;
        bool is_passing = lives->capture->images.items[suspect->leader].left_early &&
                          (life->count > 1 || life->to_ns - life->from_ns < (lives->to_ns - lives->from_ns) / 2);
        if (is_passing && suspect->axis == HT_AXIS_WORK)
            suspect->verdict = judge_passing(lives, suspect);
        if (suspect->verdict != HT_GROWING || life->curve_points)
            continue;
        rises[i] = rise_of(&inquiry->histories[suspect->axis], suspect);
        suspect->verdict = judge_ending(lives, life, rises[i]);
        size_t *largest = &largest_loads[suspect->leader];
        if (suspect->verdict != HT_GROWING && (!*largest || rises[i].bytes > rises[*largest - 1].bytes))
            *largest = i + 1;
    }
    // The list or the index that a load fills grows in a few large steps, and so does not show when it has stopped.
    for (size_t i = 0; i < suspects->count; i++) {
        struct ht_suspect_site *suspect = &suspects->items[i];
        size_t load = largest_loads[suspect->leader] - 1;
        if (largest_loads[suspect->leader] && suspect->verdict == HT_GROWING && rises[i].bytes > 0 &&
            rises[i].to_ns <= ht_plus(rises[load].to_ns, (rises[load].to_ns - rises[load].from_ns) / 50))
            suspect->verdict = suspects->items[load].verdict;
    }
}
