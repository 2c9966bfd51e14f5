#include "agent/time/sample.h"

#include <signal.h>

#include "agent/core/pages.h"
#include "agent/core/state.h"
#include "agent/stacks/work.h"
#include "stack/merge.h"

// As many as there may be threads in the handler at once. One that finds none leaves its time to its next sample.
enum { SAMPLES = 64, CACHE_SET_BITS = 10, MOST_MARKERS = 4 + 2 * HT_MOST_TAG_KEYS };

static struct ht_time_sample *samples;
static char *rooms; // For their arrays.
static size_t room_depth, room_bytes, openings;
// Each release pairs with the exchange in ht_time_sample_take, and with the acquire in ht_time_samples_wait.
static bool are_taken[SAMPLES];

static bool make_room_for_depth(void) {
    if (room_depth >= ht_settings.depth)
        return true;
    for (room_depth = 64; room_depth < ht_settings.depth;)
        room_depth *= 2;
    room_bytes = room_depth * sizeof(struct ht_sampled_call) + (room_depth + 1) * sizeof(struct ht_python_call) +
                 (2 * room_depth + MOST_MARKERS) * sizeof(struct ht_time_path_entry);
    rooms = ht_pages_take_returnable(SAMPLES * room_bytes);
    return rooms;
}

// Only a sample that is used touches its pages.
static struct ht_time_sample *prepare(size_t index) {
    struct ht_time_sample *sample = &samples[index];
    if (sample->opening != openings) {
        sample->opening = openings;
        sample->index = index;
        sample->native = (struct ht_sampled_call *)(rooms + index * room_bytes);
        sample->python = (struct ht_python_call *)(sample->native + room_depth);
        sample->entries = (struct ht_time_path_entry *)(sample->python + room_depth + 1);
        sample->entry_count = 0;
    }
    return sample;
}

bool ht_time_samples_open(bool has_tables) {
    if (!has_tables) {
        room_depth = 0;
        memset(are_taken, 0, sizeof are_taken);
        samples = ht_pages_take_returnable(SAMPLES * sizeof *samples);
        ht_cache_init(&ht_time_cache, ht_pages_take(HT_CACHE_BYTES(CACHE_SET_BITS)), CACHE_SET_BITS);
        if (!samples || !ht_time_cache.entries || !ht_time_table_start())
            return false;
    } else {
        ht_pages_clear(ht_time_cache.entries, HT_CACHE_BYTES(CACHE_SET_BITS));
    }
    openings++;
    ht_time_table_open(&samples->text);
    return make_room_for_depth();
}

struct ht_time_sample *ht_time_sample_take(void) {
    if (!ht_acquire(ht_agent.is_timing)) // With the release in ht_timers_start.
        return NULL;
    for (size_t i = 0; i < SAMPLES; i++) {
        // Sequentially consistent, with the fence in ht_time_samples_wait: one side sees what the other has stored.
        if (ht_load(are_taken[i]) || __atomic_exchange_n(&are_taken[i], true, __ATOMIC_SEQ_CST))
            continue;
        if (__atomic_load_n(&ht_agent.is_timing, __ATOMIC_SEQ_CST))
            return prepare(i);
        ht_release(are_taken[i], false);
        break;
    }
    return NULL;
}

void ht_time_sample_give_back(struct ht_time_sample *sample) {
    ht_release(are_taken[sample->index], false);
}

bool ht_time_samples_wait(void) {
    enum { NAP_US = 100, MOST_NAPS = 30000 };
    if (!ht_acquire(ht_agent.has_time_tables)) // With the release in ht_timers_start.
        return true;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    unsigned naps = 0;
    for (size_t i = 0; i < SAMPLES; i++)
        while (ht_acquire(are_taken[i]) && naps++ < MOST_NAPS)
            ht_nap(NAP_US);
    return naps < MOST_NAPS;
}

// How far a stack has been built, from the root.
struct path {
    struct ht_time_sample *sample;
    size_t count;
    uint32_t node;
};

// The tables are cold by the time of the next sample, and most of the stack is usually that of the last one.
static void extend(struct path *path, uint32_t frame) {
    if (!frame)
        return;
    struct ht_time_sample *sample = path->sample;
    struct ht_time_path_entry *entry = &sample->entries[path->count++];
    if (path->count > sample->entry_count || entry->frame != frame) {
        *entry = (struct ht_time_path_entry){frame, ht_time_node(path->node, frame)};
        sample->entry_count = path->count;
    }
    path->node = entry->node;
}

static void extend_by_tags(struct path *path) {
    const struct ht_tags *tags = ht_load(ht_tags);
    struct ht_tag_list list = ht_tags_in_sets(tags, path->sample->work.tags);
    for (size_t i = 0; i < list.count; i++)
        extend(path, ht_time_marker(&path->sample->text, tags->tags[list.ids[i]].marker));
}

// The index plus 1 of the call in which Python's JIT runs the innermost Python frame, or 0.
static size_t innermost_trace(const struct ht_time_sample *sample) {
    for (size_t at = 0; sample->python_count && at < sample->native_count; at++)
        if (sample->native[at].is_trace && sample->native[at].sp < sample->python[0].anchor)
            return at + 1;
    return 0;
}

// `callees` becomes the number of native frames that follow the last Python frame.
static uint32_t merged_node(struct ht_time_sample *sample, size_t *callees) {
    bool shows_native = ht_settings.native_frames != HT_NATIVE_NEVER;
    struct path path = {sample};
    extend_by_tags(&path);
    extend(&path, sample->is_truncated ? ht_time_markers.truncated : 0);
    extend(&path, sample->is_python_broken ? ht_time_markers.broken : 0);
    size_t trace = innermost_trace(sample);
    bool is_line_stale = trace && sample->native[trace - 1].frame && sample->python[0].key;
    for (size_t at = 0; is_line_stale && at + 1 < trace; at++)
        is_line_stale = !ht_call_is_foreign(&sample->native[at]);
    if (is_line_stale)
        sample->python[0].key = ht_time_frame_without_line((uint32_t)sample->python[0].key);
    struct ht_merge merge = {sample->python, sample->python_count, sample->native_count};
    for (enum ht_merged next;
         (next = ht_merge_next(&merge, merge.native_left ? sample->native[merge.native_left - 1].sp : 0));) {
        size_t at = merge.native_left;
        if (next == HT_MERGED_PYTHON) {
            extend(&path, (uint32_t)sample->python[merge.python_left].key);
            *callees = at - (at && merge.is_past_root);
            continue;
        }
        if (shows_native && at + 1 == sample->native_count && sample->is_native_broken)
            extend(&path, ht_time_markers.broken);
        if (sample->native[at].is_trace ? is_line_stale && at + 1 == trace : shows_native && next == HT_MERGED_NATIVE)
            extend(&path, sample->native[at].frame);
        if (at + 1 == trace)
            *callees = at;
    }
    extend(&path, sample->is_collecting ? ht_time_markers.collector : 0);
    return path.node;
}

const ucontext_t *ht_time_sample_context(struct ht_time_sample *sample, const ucontext_t *context) {
    sample->probe = (struct ht_probe){0};
    for (unsigned left = NSIG; left; left--) {
        struct ht_unstarted_handler handler;
        if (!ht_find_unstarted_handler(context, &handler) ||
            !ht_probe_reads(&sample->probe, (const void *)handler.start, handler.bytes) ||
            !ht_probe_reads(&sample->probe, *handler.return_place, HT_SIGNAL_RETURN_BYTES) ||
            !ht_is_signal_return(*handler.return_place) || !ht_is_signal_frame(&handler))
            break;
        context = handler.context;
    }
    return context;
}

bool ht_time_sample_begin(struct ht_time_sample *sample, bool has_storage) {
    sample->is_truncated = sample->is_native_broken = sample->is_python_broken = sample->is_collecting = false;
    sample->python_state = NULL;
    sample->python_count = 0;
    // Before finalization frees the frames of daemon threads, it clears `layout` and waits for us.
    sample->layout = has_storage ? ht_python_current_layout() : NULL;
    if (sample->layout && ht_python_is_as_last_seen())
        ht_time_walk_python(sample, sample->layout);
    // Acquire, with the exchange in ht_tags_require.
    sample->work = has_storage ? ht_work_of(ht_own_work, ht_acquire(ht_tags), sample->layout, sample->python_state)
                               : (union ht_work){0};
    return !sample->is_python_broken;
}

void ht_time_sample_finish(struct ht_time_sample *sample, const ucontext_t *context, struct ht_time_key *key) {
    ht_time_unwind(sample, context);
    size_t callees = 0;
    key->node = merged_node(sample, &callees);
    key->is_python =
        sample->python_count ? sample->is_collecting || ht_time_is_python(sample, callees) : sample->is_python_broken;
    if (sample->python_count || sample->is_python_broken)
        key->origin = sample->work.submitter;
}
