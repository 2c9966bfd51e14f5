// Where a table's lines should be read with care.
#include "profile/caveats.h"
#include "base/text.h"
#include "report/short_names.h"
#include "report/summary/parts.h"

// A doubt about less of a table leaves its answer standing.
#define LEAST_DOUBTFUL_SHARE 0.25

static char *pooled_words(const struct ht_places *places, const struct ht_place *allocator, const char *amount) {
    return ht_format("%s is the pool of an allocator built into %s, and is put down to the lines that made it grow, "
                     "whoever uses it now",
                     amount, ht_base_name(ht_places_name(places, allocator->module)));
}

static char *threaded_words(const struct ht_places *places, const struct ht_place *starter, const char *amount) {
    ht_auto_free char *position = ht_short_position(places, starter);
    return ht_format("%s is from a library's threads, and is put down to where they were started, such as %s, "
                     "whichever line they worked for",
                     amount, position);
}

static char *unlined_words(const struct ht_places *places, const struct ht_place *owner, const char *amount) {
    return ht_format("%s is from code without line numbers, as in %s: build it with -g, or Cargo's debug = 1", amount,
                     ht_base_name(ht_places_name(places, owner->module)));
}

static char *unnamed_words(const struct ht_places *places, __attribute__((unused)) const struct ht_place *owner,
                           const char *amount) {
    static const char *const words[] = {
        [HT_RUNTIME_OTHER] = "generated code, whose frames have no names: have its compiler write /tmp/perf-PID.map",
        [HT_RUNTIME_V8] = "a JavaScript engine, whose frames have no names: run node with --perf-basic-prof "
                          "--interpreted-frames-native-stack",
        [HT_RUNTIME_JVM] = "the JVM's compiled code, whose frames have no names: run java with "
                           "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer"};
    return ht_format("%s is from %s", amount, words[ht_runtime_of(places)]);
}

static char *traced_words(const struct ht_places *places, const struct ht_place *owner, const char *amount) {
    ht_auto_free char *name = ht_line_name(places, owner);
    return ht_format("%s has a function but no line, as in %s, since Python's JIT does not keep track of lines: set "
                     "PYTHON_JIT=0 to see them",
                     amount, name);
}

static char *started_words(const struct ht_places *places, const struct ht_place *starter, const char *amount) {
    ht_auto_free char *position = ht_short_position(places, starter);
    return ht_format("%s is from child processes, outside your code, and is put down to the lines that started them, "
                     "such as %s",
                     amount, position);
}

// Without a place if it is not worth a note.
static struct ht_caveat notable_doubt(const struct ht_profile *profile, const struct ht_stacks *stacks,
                                      enum ht_caveat_kind kind) {
    int64_t total = profile->total.tally.value;
    struct ht_caveat doubt = total ? ht_caveat_of(profile, stacks, kind) : (struct ht_caveat){0};
    return ht_share(doubt.value, total) < LEAST_DOUBTFUL_SHARE ? (struct ht_caveat){0} : doubt;
}

void ht_note_caveats(ht_notes *notes, const struct ht_profile *first, const struct ht_profile *second,
                     const struct ht_stacks *stacks) {
    static char *(*const words[HT_CAVEAT_COUNT])(const struct ht_places *, const struct ht_place *, const char *) = {
        pooled_words, threaded_words, unlined_words, unnamed_words, traced_words, started_words};
    for (enum ht_caveat_kind kind = 0; kind < HT_CAVEAT_COUNT; kind++) {
        struct ht_caveat doubt = notable_doubt(first, stacks, kind), of_time = notable_doubt(second, stacks, kind);
        if (!doubt.place && !of_time.place)
            continue;
        struct ht_label value = ht_value_label(first->view, doubt.value);
        struct ht_label time = ht_value_label(second->view, of_time.value);
        ht_auto_free char *amount = doubt.place && of_time.place
                                        ? ht_format("%s, with %s of the time,", value.text, time.text)
                                        : ht_copy_text(doubt.place ? value.text : time.text);
        ht_vector_push(notes, words[kind](&stacks->places, doubt.place ? doubt.place : of_time.place, amount));
    }
}
