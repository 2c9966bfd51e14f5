#include "profile/notes.h"

#include "base/text.h"
#include "profile/caveats.h"
#include "profile/short_names.h"

#define LEAST_UNTOUCHED_SHARE 0.1
#define LEAST_UNTOUCHED_BYTES ((int64_t)(16 * HT_MIB))

// Every program maps libraries of which it reads a part.
#define LEAST_UNREAD_FILE_BYTES ((int64_t)(128 * HT_MIB))

// A smaller gap is left unsaid unless it is half of all that was ever resident.
#define LEAST_NOTABLE_GAP_BYTES ((int64_t)(100 * HT_MIB))

// A second cause is named if it is this much of the gap.
#define LEAST_CAUSE_SHARE 0.2

static void note_sampling(ht_notes *notes, const struct ht_capture *capture) {
    const struct ht_run *run = ht_capture_run(capture);
    if (run->level == HT_LEVEL_COUNT)
        ht_note_of(notes, HT_NOTE_SAMPLING,
                   "the totals are exact, but this heap is too small for one sample per %s to "
                   "show who owns it: run with --exact to give every block a stack",
                   ht_size_label(run->sample_bytes).text);
    else if (capture->images.count > 1)
        ht_note_of(notes, HT_NOTE_SAMPLING,
                   "this heap is too small for one sample per %s: run with --exact to count "
                   "every block",
                   ht_size_label(run->sample_bytes).text);
}

static void note_unused(ht_notes *notes, const struct ht_overview *overview) {
    int64_t file_bytes = ht_unread_file_bytes(&overview->fullest);
    bool has_files = file_bytes >= ht_max(LEAST_UNREAD_FILE_BYTES, overview->fullest.resident_bytes);
    ht_auto_free char *files = ht_format("%s of mapped files", ht_size_label(file_bytes).text);
    int64_t bytes = overview->touched.untouched_bytes;
    if (bytes >= LEAST_UNTOUCHED_BYTES && ht_share(bytes, overview->peak.tally.bytes) >= LEAST_UNTOUCHED_SHARE)
        ht_note_of(notes, HT_NOTE_UNTOUCHED,
                   "at least %s of the peak was allocated but never touched, and so took no "
                   "memory%s%s",
                   ht_size_label(bytes).text, has_files ? "; nor did " : "", has_files ? files : "");
    else if (has_files)
        ht_note_of(notes, HT_NOTE_UNTOUCHED, "%s were not resident, and so took no memory", files);
}

// The largest part but the heap and `other`.
static enum ht_part largest_cause(const struct ht_explanation *explanation, enum ht_part other) {
    enum ht_part largest = HT_PART_HEAP;
    for (enum ht_part part = HT_PART_HEAP + 1; part < HT_PART_COUNT; part++)
        if (part != other && (largest == HT_PART_HEAP || explanation->parts[part] > explanation->parts[largest]))
            largest = part;
    return largest;
}

static char *cause_words(const struct ht_explanation *explanation, enum ht_part part) {
    return ht_format("%s is %s", ht_size_label(explanation->parts[part]).text,
                     part == HT_PART_REST ? "not explained" : ht_part_words[part]);
}

// What was there before recording began is no surprise.
static int64_t gap_of(const struct ht_overview *overview, const struct ht_explanation *explanation) {
    int64_t known_bytes = ht_plus(explanation->parts[HT_PART_HEAP], overview->unrecorded_bytes);
    int64_t gap = ht_minus(explanation->resident_bytes, known_bytes);
    bool is_notable = gap >= ht_min(LEAST_NOTABLE_GAP_BYTES,
                                    ht_max(overview->peak_resident_bytes, overview->fullest.resident_bytes) / 2);
    return is_notable && ht_is_far_above_heap(explanation->resident_bytes, known_bytes) ? gap : 0;
}

static void note_gap(ht_notes *notes, const struct ht_overview *overview) {
    int64_t last_gap = gap_of(overview, &overview->last), gap = gap_of(overview, &overview->fullest);
    // Where the two are alike, the end is what stays.
    bool is_end = last_gap >= gap - gap / 4;
    const struct ht_explanation *explanation = is_end ? &overview->last : &overview->fullest;
    gap = is_end ? last_gap : gap;
    if (gap > 0) {
        enum ht_part first = largest_cause(explanation, HT_PART_HEAP), second = largest_cause(explanation, first);
        bool has_second = ht_share(explanation->parts[second], gap) >= LEAST_CAUSE_SHARE;
        ht_auto_free char *first_words = cause_words(explanation, first);
        ht_auto_free char *second_words = cause_words(explanation, second);
        ht_note_of(notes, HT_NOTE_NOT_HEAP, "of the %s resident at %s, only %s is live heap: %s%s%s",
                   ht_size_label(explanation->resident_bytes).text,
                   is_end ? "the end" : ht_duration_label(explanation->time_ns).text,
                   ht_size_label(explanation->parts[HT_PART_HEAP]).text, first_words, has_second ? ", and " : "",
                   has_second ? second_words : "");
    } else if (!overview->fullest.is_known &&
               ht_is_far_above_heap(overview->peak_resident_bytes,
                                    ht_plus(overview->peak.tally.bytes, overview->unrecorded_bytes))) {
        ht_note_of(notes, HT_NOTE_NOT_HEAP,
                   "resident memory rose %s above the peak heap; this capture does not say why",
                   ht_size_label(ht_minus(overview->peak_resident_bytes, overview->peak.tally.bytes)).text);
    }
}

ht_notes ht_notes_on_capture(const struct ht_capture *capture) {
    const struct ht_run *run = ht_capture_run(capture);
    ht_notes notes = {0};
    if (!run->complete)
        ht_note_of(&notes, HT_NOTE_INCOMPLETE,
                   "the capture is incomplete: it stops at %s, because the run is still going, "
                   "the recorder was killed or the file was cut short",
                   ht_duration_label(run->duration_ns).text);
    return notes;
}

ht_notes ht_notes_on(const struct ht_capture *capture, const struct ht_overview *overview) {
    ht_notes notes = ht_notes_on_capture(capture);
    if (ht_capture_run(capture)->lacks_memory)
        return notes;
    if (overview->is_too_small_to_sample)
        note_sampling(&notes, capture);
    note_unused(&notes, overview);
    if (!overview->is_partial)
        note_gap(&notes, overview);
    return notes;
}

// Under a wrapper such as a shell script, the process that matters has gone by the tree's end.
void ht_note_early_leaver(ht_notes *notes, const struct ht_capture *capture) {
    const struct ht_image *largest = capture->images.items;
    ht_vector_each (image, &capture->images)
        if (image->peak_bytes > largest->peak_bytes && !capture->processes.items[image->process].folded_count)
            largest = image;
    if (!ht_image_is_at_end(largest) && largest->process != ht_capture_run(capture)->first_process)
        ht_note_of(notes, HT_NOTE_LEFT_EARLY,
                   "processes that had ended by then are left out: add --pid %u for the end of the largest",
                   capture->processes.items[largest->process].pid);
}

bool ht_notes_have(const ht_notes *notes, enum ht_note_kind kind) {
    ht_vector_each (note, notes)
        if (note->kind == kind)
            return true;
    return false;
}

void ht_notes_free(ht_notes *notes) {
    ht_vector_each (note, notes)
        free(note->text);
    ht_vector_free(notes);
}

// A caveat about less of a table leaves its answer standing.
#define LEAST_CAVEAT_SHARE 0.25

// What follows the amount. The caller frees it.
static char *words_for(enum ht_caveat_kind kind, const struct ht_places *places, const struct ht_place *place) {
    static const char *const runtimes[] = {
        [HT_RUNTIME_OTHER] = "generated code, whose frames have no names: have its compiler write /tmp/perf-PID.map",
        [HT_RUNTIME_V8] = "a JavaScript engine, whose frames have no names: run node with --perf-basic-prof "
                          "--interpreted-frames-native-stack",
        [HT_RUNTIME_JVM] = "the JVM's compiled code, whose frames have no names: run java with "
                           "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer"};
    const char *module = ht_base_name(ht_places_name(places, place->module));
    ht_auto_free char *position = ht_short_position(places, place), *line = ht_line_name(places, place);
    switch (kind) {
    case HT_CAVEAT_POOLED:
        return ht_format("is the pool of an allocator built into %s, and is put down to the lines that made it grow, "
                         "whoever uses it now",
                         module);
    case HT_CAVEAT_THREADED:
        return ht_format("is from a library's threads, and is put down to where they were started, such as %s, "
                         "whichever line they worked for",
                         position);
    case HT_CAVEAT_UNLINED:
        return ht_format("is from code without line numbers, as in %s: build it with -g, or Cargo's debug = 1", module);
    case HT_CAVEAT_UNNAMED:
        return ht_format("is from %s", runtimes[ht_runtime_of(places)]);
    case HT_CAVEAT_TRACED:
        return ht_format("has a function but no line, as in %s, since Python's JIT does not keep track of lines: set "
                         "PYTHON_JIT=0 to see them",
                         line);
    default:
        return ht_format(
            "is from child processes, outside your code, and is put down to the lines that started them, such as %s",
            position);
    }
}

// The caveat has no place if it is not worth a note.
static struct ht_caveat notable_caveat(const struct ht_profile *profile, const struct ht_stacks *stacks,
                                       enum ht_caveat_kind kind) {
    int64_t total = profile->total.tally.value;
    struct ht_caveat caveat = total ? ht_caveat_of(profile, stacks, kind) : (struct ht_caveat){0};
    return ht_share(caveat.value, total) < LEAST_CAVEAT_SHARE ? (struct ht_caveat){0} : caveat;
}

void ht_note_caveats(ht_notes *notes, const struct ht_profile *first, const struct ht_profile *second,
                     const struct ht_stacks *stacks) {
    for (enum ht_caveat_kind kind = 0; kind < HT_CAVEAT_COUNT; kind++) {
        struct ht_caveat caveat = notable_caveat(first, stacks, kind), of_time = notable_caveat(second, stacks, kind);
        if (!caveat.place && !of_time.place)
            continue;
        struct ht_label value = ht_value_label(first->view, caveat.value);
        struct ht_label time = ht_value_label(second->view, of_time.value);
        ht_auto_free char *amount = caveat.place && of_time.place
                                        ? ht_format("%s, with %s of the time,", value.text, time.text)
                                        : ht_copy_text(caveat.place ? value.text : time.text);
        ht_auto_free char *words = words_for(kind, &stacks->places, caveat.place ? caveat.place : of_time.place);
        ht_note_of(notes, HT_NOTE_CAVEAT, "%s %s", amount, words);
    }
}
