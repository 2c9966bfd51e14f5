// The measures, as the program sees them.
#include <errno.h>
#include <stdlib.h>

#include "agent/core/lock.h"
#include "agent/count/measures.h"
#include "agent/hooks/hooks.h"
#include "agent/session.h"
#include "agent/store/stack_table.h"
#include "agent/threads/thread.h"
#include "api/api.h"

struct request {
    struct heaptide_measure_options options;
    struct heaptide_measure *measure;
    bool is_done;
};

static bool apply_options(struct heaptide_measure *measure, const struct heaptide_measure_options *options) {
    struct ht_thread *thread = ht_thread_require();
    if (!thread || !ht_lock())
        return false;
    measure->thread = options->current_thread_only ? thread->serial : 0;
    measure->has_native_frames = options->native;
    if (options->ignored_file)
        measure->ignored_file = ht_text_intern(options->ignored_file, strlen(options->ignored_file));
    ht_unlock();
    return true;
}

static void begin(void *context) {
    struct request *request = context;
    HT_HOLD_SESSION();
    request->is_done = ht_session_require_tables() && apply_options(request->measure, &request->options) &&
                       ht_measure_begin(request->measure);
    if (request->is_done) {
        ht_session_apply();
        ht_hooks_update();
        ht_measure_note_pools(request->measure);
    }
}

enum heaptide_code heaptide_measure_begin(const struct heaptide_measure_options *options,
                                          struct heaptide_measure **measure, struct heaptide_error *error) {
    HT_DEFER(heaptide_measure_begin, options, measure, error);
    HT_OUTSIDE_CALL();
    if (!measure)
        return ht_api_fail(error, HEAPTIDE_BAD_ARGUMENT, 0, "there is no place for the measure");
    *measure = NULL;
    struct request request = {0};
    enum heaptide_code code = ht_api_copy_in(&request.options, sizeof request.options, options, error);
    if (code)
        return code;
    request.measure = calloc(1, sizeof *request.measure);
    if (request.measure)
        ht_hooks_hold_loader_and_call(begin, &request);
    if (request.is_done) {
        *measure = request.measure;
        return HEAPTIDE_OK;
    }
    free(request.measure);
    return ht_agent.is_abandoned ? ht_api_fail_abandoned(error)
                                 : ht_api_fail(error, HEAPTIDE_SYSTEM_ERROR, ENOMEM, "cannot make heaptide's tables");
}

// A forked child has a copy of the struct, but not of the table of stacks.
static bool is_ours(const struct heaptide_measure *measure) {
    return measure && measure->pid == ht_agent.pid;
}

enum heaptide_code heaptide_measure_end(struct heaptide_measure *measure, struct heaptide_error *error) {
    HT_DEFER(heaptide_measure_end, measure, error);
    HT_OUTSIDE_CALL();
    HT_HOLD_SESSION();
    if (!measure)
        return ht_api_fail(error, HEAPTIDE_BAD_ARGUMENT, 0, "the measure is NULL");
    if (is_ours(measure) && measure->is_running) {
        ht_measure_end(measure);
        ht_session_apply();
        ht_hooks_update();
        measure->is_incomplete |= ht_agent.is_abandoned;
    }
    return measure->is_incomplete
               ? ht_api_fail(error, HEAPTIDE_SYSTEM_ERROR, ENOMEM, "the measure ran out of memory, and is incomplete")
               : HEAPTIDE_OK;
}

void heaptide_measure_stats(const struct heaptide_measure *measure, struct heaptide_measure_stats *theirs) {
    HT_DEFER(heaptide_measure_stats, measure, theirs);
    HT_OUTSIDE_CALL();
    if (!measure || !theirs || !ht_lock_at(&ht_agent.measures_lock))
        return;
    struct heaptide_measure_stats stats = {0};
    HT_SET_STATS(&stats, live, measure->live);
    HT_SET_STATS(&stats, peak, measure->peak);
    HT_SET_STATS(&stats, total, measure->total);
    ht_unlock_at(&ht_agent.measures_lock);
    ht_api_fill(theirs, &stats, sizeof stats);
}

struct viewing {
    enum heaptide_view view;
    int64_t peak_bytes;
};

static struct ht_tally value_of(const void *record, const void *context) {
    const struct ht_measured_stack *stack = record;
    const struct viewing *viewing = context;
    if (viewing->view == HEAPTIDE_VIEW_ALLOCATED)
        return stack->total;
    return viewing->view == HEAPTIDE_VIEW_PEAK && stack->epoch == viewing->peak_bytes ? stack->saved : stack->live;
}

size_t heaptide_measure_top_stacks(const struct heaptide_measure *measure, enum heaptide_view view,
                                   struct heaptide_stack *stacks, size_t capacity, size_t item_size) {
    HT_DEFER(heaptide_measure_top_stacks, measure, view, stacks, capacity, item_size);
    HT_OUTSIDE_CALL();
    if (!is_ours(measure) || (unsigned)view > HEAPTIDE_VIEW_ALLOCATED || !ht_lock_at(&ht_agent.measures_lock))
        return 0;
    size_t filled = ht_rank_stacks(&measure->stacks, value_of, &(struct viewing){view, measure->peak.bytes}, stacks,
                                   capacity, item_size);
    ht_unlock_at(&ht_agent.measures_lock);
    return filled;
}

size_t heaptide_measure_blocks(const struct heaptide_measure *measure, struct heaptide_extent *blocks,
                               size_t capacity) {
    HT_DEFER(heaptide_measure_blocks, measure, blocks, capacity);
    HT_OUTSIDE_CALL();
    return is_ours(measure) ? ht_measure_list_blocks(measure, blocks, blocks ? capacity : 0) : 0;
}

void heaptide_measure_destroy(struct heaptide_measure *measure) {
    HT_DEFER(heaptide_measure_destroy, measure);
    heaptide_measure_end(measure, NULL);
    HT_OUTSIDE_CALL();
    // A measure that could not be ended may yet be used by a frozen thread.
    if (is_ours(measure) && measure->is_running)
        return;
    if (is_ours(measure))
        ht_word_table_clear(&measure->stacks);
    free(measure);
}
