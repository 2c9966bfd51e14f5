// The output of Valgrind's massif: a view's total over time, with its callers at some moments.
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/callers.h"
#include "profile/series.h"
#include "report/export/writers.h"
#include "report/wording.h"

// As massif has by default, but for the depth, which is the most that it allows.
enum { MOST_SNAPSHOTS = 100, DETAILED_EVERY = 10, MOST_DEPTH = 200 };
#define LEAST_SHARE 0.01

// A snapshot with callers is a pass over the whole capture, so a larger one has them only at the moments that matter.
enum { MOST_RECORDS_FOR_MANY_DETAILS = 200000, MOST_CHANGE_BYTES_FOR_MANY_DETAILS = 4 << 20 };

struct writer {
    FILE *out;
    const struct ht_query *query;
    struct ht_stacks stacks;
    size_t snapshot_count;
    int64_t last_ns;
};

// To ms_print, # starts a comment.
static void write_text(FILE *out, const char *text) {
    ht_auto_free char *printable = ht_text_printable(text);
    for (const char *next = printable; *next; next++) {
        if (*next == '#')
            fputs("\\x23", out);
        else
            fputc(*next, out);
    }
    fputc('\n', out);
}

static char *words_for(const struct ht_places *places, const struct ht_caller_branch *caller) {
    if (!caller->depth)
        return ht_copy_text("(heap allocation functions) malloc/new/new[], --alloc-fns, etc.");
    if (!caller->place)
        return ht_format("in %u %s below massif's threshold (%.2f%%)", caller->small_count,
                         caller->small_count == 1 ? "place," : "places, all", 100 * LEAST_SHARE);
    const struct ht_place *place = ht_place_at(places, caller->place);
    ht_auto_free char *label = ht_place_label(places, place);
    return ht_format("0x%X: %s", place->address, label);
}

static void start_snapshot(struct writer *writer, int64_t time_ns, int64_t bytes, const char *kind) {
    // ms_print gives up unless the last time is the greatest.
    writer->last_ns = ht_max(writer->last_ns, time_ns);
    fprintf(writer->out,
            "#-----------\nsnapshot=%zu\n#-----------\ntime=%" PRId64 "\nmem_heap_B=%" PRId64
            "\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=%s\n",
            writer->snapshot_count++, writer->last_ns / HT_MILLISECOND, ht_max(bytes, 0), kind);
}

static void write_detailed(struct writer *writer, const struct ht_profile *profile, int64_t time_ns, const char *kind) {
    start_snapshot(writer, time_ns, profile->total.tally.bytes, kind);
    ht_auto_vector ht_callers callers = ht_callers_of(profile, &writer->stacks, LEAST_SHARE, MOST_DEPTH);
    ht_vector_each (caller, &callers) {
        ht_auto_free char *words = words_for(&writer->stacks.places, caller);
        fprintf(writer->out, "%*sn%u: %" PRId64 " ", (int)caller->depth, "", caller->child_count,
                ht_max(caller->value, 0));
        write_text(writer->out, words);
    }
}

static void write_moment(struct writer *writer, int64_t time_ns) {
    struct ht_selection until = writer->query->selection;
    if (ht_view_is_sum(until.view)) {
        until.has_window = true;
        until.to_ns = time_ns;
    } else {
        until.view = until.view == HT_VIEW_RESIDENT ? HT_VIEW_RESIDENT : HT_VIEW_MOMENT;
        until.at_ns = ht_max(time_ns, 1);
    }
    HT_AUTO_PROFILE struct ht_profile profile;
    ht_profile_init(&profile, writer->query->capture, &until, until.view);
    write_detailed(writer, &profile, time_ns, "detailed");
}

// A moment that has its callers, however large the capture.
struct landmark {
    struct ht_profile profile;
    int64_t time_ns;
    const char *kind;
};

typedef HT_VECTOR(struct landmark) landmarks;

static void add_landmark(landmarks *all, const struct ht_query *query, struct ht_selection selection, enum ht_view view,
                         const char *kind) {
    struct landmark landmark = {.kind = kind};
    ht_profile_init(&landmark.profile, query->capture, &selection, view);
    landmark.time_ns =
        ht_view_is_sum(view) ? ht_selection_period(&selection, query->capture).to_ns : landmark.profile.time_ns;
    size_t at = ht_vector_push(all, landmark);
    for (; at && all->items[at - 1].time_ns > landmark.time_ns; at--)
        all->items[at] = all->items[at - 1];
    all->items[at] = landmark;
}

// In order of time.
static landmarks landmarks_of(const struct ht_query *query, int64_t end_ns) {
    struct ht_selection selection = query->selection, timeless = selection;
    enum ht_view view = selection.view;
    timeless.at_ns = 0;
    landmarks all = {0};
    add_landmark(&all, query, timeless, view == HT_VIEW_END || view == HT_VIEW_MOMENT ? HT_VIEW_PEAK : view, "peak");
    if (ht_selection_is_moment(&selection))
        add_landmark(&all, query, selection, view, "detailed");
    selection.at_ns = end_ns;
    if (!ht_view_is_sum(view))
        add_landmark(&all, query, selection, view == HT_VIEW_RESIDENT ? view : HT_VIEW_END, "detailed");
    return all;
}

static void write_snapshots(struct writer *writer) {
    const struct ht_query *query = writer->query;
    const struct ht_capture *capture = query->capture;
    struct ht_time_window range = ht_selection_period(&query->selection, capture);
    ht_auto_vector landmarks marks = landmarks_of(query, range.to_ns);
    size_t count = ht_min(capture->ticks.count, MOST_SNAPSHOTS - marks.count);
    int64_t times_ns[MOST_SNAPSHOTS];
    for (size_t i = 0; i < count; i++)
        times_ns[i] = range.from_ns + (range.to_ns - range.from_ns) / (int64_t)count * (int64_t)i;
    ht_auto_free int64_t *totals = ht_row_series_of(capture, &query->selection, query->selection.view, times_ns, count);
    bool has_many_details = capture->rows.count + capture->steps.count <= MOST_RECORDS_FOR_MANY_DETAILS &&
                            capture->changes.count <= MOST_CHANGE_BYTES_FOR_MANY_DETAILS;
    for (size_t i = 0, mark = 0; i <= count; i++) {
        for (; mark < marks.count && (i == count || marks.items[mark].time_ns < times_ns[i]); mark++) {
            write_detailed(writer, &marks.items[mark].profile, marks.items[mark].time_ns, marks.items[mark].kind);
            ht_profile_deinit(&marks.items[mark].profile);
        }
        if (i < count && has_many_details && i % DETAILED_EVERY == DETAILED_EVERY - 1)
            write_moment(writer, times_ns[i]);
        else if (i < count)
            start_snapshot(writer, times_ns[i], totals[i], "empty");
    }
}

void ht_write_massif(FILE *out, const struct ht_query *query) {
    enum ht_view view = query->selection.view;
    fprintf(out, "desc: heaptide's view %s, in %s\ncmd: ", ht_view_names[view], ht_view_unit(view));
    write_text(out, ht_capture_string(query->capture, ht_capture_run(query->capture)->command));
    fputs("time_unit: ms\n", out);
    struct writer writer = {out, query};
    ht_stacks_init_for(&writer.stacks, query);
    write_snapshots(&writer);
    ht_stacks_deinit(&writer.stacks);
}
