#include "recorder/tree/unrecorded.h"

#include "recorder/tree/proc.h"

struct ht_suspect {
    int pid;
    unsigned sightings, program_sightings; // In all, and of the program that it runs now.
    const char *cause;
    bool has_ended;
    uint32_t warning;
    int64_t peak_resident_bytes, warned_bytes;
    size_t arguments_length;
    char arguments[256];
};

static struct ht_suspect *find(const struct ht_unrecorded *strays, int pid) {
    ht_vector_each (suspect, &strays->suspects)
        if (suspect->pid == pid)
            return suspect;
    return NULL;
}

void ht_unrecorded_suspect(struct ht_unrecorded *strays, int pid) {
    if (!find(strays, pid))
        ht_vector_push(&strays->suspects, (struct ht_suspect){.pid = pid});
}

void ht_unrecorded_clear(struct ht_unrecorded *strays, int pid) {
    struct ht_suspect *suspect = find(strays, pid);
    if (suspect && suspect->warning)
        ht_interner_rewarn(strays->interner, suspect->warning,
                           "process %d was recorded only from some time after it began", pid);
    if (suspect)
        *suspect = strays->suspects.items[--strays->suspects.count];
}

static uint32_t warn(struct ht_unrecorded *strays, uint32_t warning, int pid, uint32_t command, int64_t resident_bytes,
                     const char *cause) {
    return ht_interner_rewarn(
        strays->interner, warning, "process %d (%.200s) was not recorded, and had %.1f MiB resident: %s", pid,
        ht_capture_string(strays->interner->capture, command), (double)resident_bytes / (double)HT_MIB, cause);
}

void ht_unrecorded_warn(struct ht_unrecorded *strays, int pid, uint32_t command, int64_t resident_bytes,
                        const char *cause) {
    warn(strays, 0, pid, command, resident_bytes, cause);
}

static void conclude(struct ht_unrecorded *strays, struct ht_suspect *suspect) {
    // More than a capture has warnings for. The commands of endless strays would fill the catalog.
    enum { MOST_WARNED_OF = 100 };
    if (!suspect->cause || (!suspect->warning && strays->warned_count++ >= MOST_WARNED_OF))
        return;
    uint32_t command = ht_interner_command(strays->interner, suspect->arguments, suspect->arguments_length);
    suspect->warning =
        warn(strays, suspect->warning, suspect->pid, command, suspect->peak_resident_bytes, suspect->cause);
    suspect->warned_bytes = suspect->peak_resident_bytes;
}

// It may be the one that has the recorder killed. But a program that is slow to load has no ledger yet either.
static bool is_due_a_warning(const struct ht_suspect *suspect) {
    bool is_past_loading = suspect->sightings > 200 || suspect->peak_resident_bytes > (int64_t)(128 * HT_MIB);
    return is_past_loading && suspect->peak_resident_bytes > suspect->warned_bytes + suspect->warned_bytes / 8;
}

// One sighting may be of a child between vfork and exec. The cause is looked for again ever more rarely, since a
// program that is still loading gives a wrong one.
static void find_cause(const struct ht_unrecorded *strays, struct ht_suspect *suspect, int parent) {
    if (suspect->sightings < 2 || suspect->program_sightings & (suspect->program_sightings - 1))
        return;
    const char *cause = ht_unrecorded_cause(suspect->pid, &strays->context, find(strays, parent));
    suspect->cause = cause ? cause : suspect->cause;
}

static bool observe(const struct ht_unrecorded *strays, struct ht_suspect *suspect) {
    struct ht_proc_status status;
    if (!ht_proc_status(suspect->pid, &status) || !status.resident_bytes)
        return false;
    char arguments[sizeof suspect->arguments];
    size_t length = ht_proc_read(suspect->pid, "cmdline", arguments, sizeof arguments);
    if (length && (length != suspect->arguments_length || memcmp(arguments, suspect->arguments, length) != 0)) {
        memcpy(suspect->arguments, arguments, length);
        suspect->arguments_length = length;
        suspect->peak_resident_bytes = 0; // That was another program's.
        suspect->program_sightings = 0;
    }
    suspect->peak_resident_bytes = ht_max(suspect->peak_resident_bytes, status.peak_resident_bytes);
    suspect->sightings++;
    suspect->program_sightings++;
    find_cause(strays, suspect, status.parent);
    return true;
}

// Ids are given out in order, so only those since the last look can be new.
static void look_for_new(struct ht_unrecorded *strays, bool has_ledger(const void *context, int pid),
                         const void *context) {
    int newest = ht_proc_newest_pid(), limit = newest < strays->newest_pid ? ht_proc_pid_limit() : INT32_MAX;
    for (int pid = strays->newest_pid; newest && newest < limit && pid != newest;) {
        pid = pid + 1 < limit ? pid + 1 : 1;
        struct ht_proc_status status;
        if (!has_ledger(context, pid) && ht_proc_status(pid, &status) && status.process == pid &&
            (has_ledger(context, status.parent) || find(strays, status.parent)) && !ht_is_helper_task(pid))
            ht_unrecorded_suspect(strays, pid);
    }
    strays->newest_pid = newest;
}

void ht_unrecorded_look(struct ht_unrecorded *strays, bool has_ledger(const void *context, int pid),
                        const void *context) {
    if (strays->newest_pid)
        look_for_new(strays, has_ledger, context);
    size_t kept = 0;
    ht_vector_each (suspect, &strays->suspects) {
        // One that has ended is kept until the next look, since its ledger may be waiting to be admitted.
        if (suspect->has_ended) {
            conclude(strays, suspect);
            continue;
        }
        suspect->has_ended = !observe(strays, suspect);
        if (is_due_a_warning(suspect))
            conclude(strays, suspect);
        strays->suspects.items[kept++] = *suspect;
    }
    strays->suspects.count = kept;
}

void ht_unrecorded_finish(struct ht_unrecorded *strays) {
    ht_vector_each (suspect, &strays->suspects)
        conclude(strays, suspect);
    ht_vector_free(&strays->suspects);
}
