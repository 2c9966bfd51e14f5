#include "report/notes.h"

#include "base/units.h"

// Every program maps libraries of which it reads a part.
#define LEAST_UNREAD_FILE_BYTES ((int64_t)(128 * HT_MIB))

// A smaller gap is left unsaid unless it is half of all that was ever resident.
#define LEAST_NOTABLE_GAP_BYTES ((int64_t)(100 * HT_MIB))

// A second cause is named if it is this much of the gap.
#define LEAST_CAUSE_SHARE 0.2

static void note_sampling(ht_notes *notes, const struct ht_capture *capture) {
    const struct ht_run *run = ht_capture_run(capture);
    if (run->level == HT_LEVEL_COUNT)
        ht_note(notes,
                "the totals are exact, but this heap is too small for one sample per %s to "
                "show who owns it: run with --exact to give every block a stack",
                ht_size_label(run->sample_bytes).text);
    else if (capture->images.count > 1)
        ht_note(notes,
                "this heap is too small for one sample per %s: run with --exact to count "
                "every block",
                ht_size_label(run->sample_bytes).text);
}

static void note_unused(ht_notes *notes, const struct ht_overview *overview) {
    int64_t file_bytes = ht_unread_file_bytes(&overview->fullest);
    bool has_files = file_bytes >= ht_max(LEAST_UNREAD_FILE_BYTES, overview->fullest.resident_bytes);
    ht_auto_free char *files = ht_format("%s of mapped files", ht_size_label(file_bytes).text);
    if (overview->untouched_bytes)
        ht_note(notes,
                "at least %s of the peak was allocated but never touched, and so took no "
                "memory%s%s",
                ht_size_label(overview->untouched_bytes).text, has_files ? "; nor did " : "", has_files ? files : "");
    else if (has_files)
        ht_note(notes, "%s were not resident, and so took no memory", files);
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
        ht_note(notes, "of the %s resident at %s, only %s is live heap: %s%s%s",
                ht_size_label(explanation->resident_bytes).text,
                is_end ? "the end" : ht_duration_label(explanation->time_ns).text,
                ht_size_label(explanation->parts[HT_PART_HEAP]).text, first_words, has_second ? ", and " : "",
                has_second ? second_words : "");
    } else if (!overview->fullest.is_known &&
               ht_is_far_above_heap(overview->peak_resident_bytes,
                                    ht_plus(overview->peak.tally.bytes, overview->unrecorded_bytes))) {
        ht_note(notes, "resident memory rose %s above the peak heap; this capture does not say why",
                ht_size_label(ht_minus(overview->peak_resident_bytes, overview->peak.tally.bytes)).text);
    }
}

ht_notes ht_notes_on_capture(const struct ht_capture *capture) {
    const struct ht_run *run = ht_capture_run(capture);
    ht_notes notes = {0};
    if (!run->complete)
        ht_note(&notes,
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
    if (!overview->is_of_thread)
        note_gap(&notes, overview);
    return notes;
}

void ht_notes_free(ht_notes *notes) {
    ht_vector_each (note, notes)
        free(*note);
    ht_vector_free(notes);
}
