#include "report/blind_spots.h"

#include "base/text.h"
#include "base/units.h"
#include "capture/warnings.h"
#include "profile/profile.h"

// A smaller process is a helper such as ldconfig, unless the recorded ones are as small.
#define LEAST_WORKER_BYTES ((int64_t)(4 * HT_MIB))

// A launcher such as uv is no larger.
#define MOST_WRAPPER_BYTES ((int64_t)(64 * HT_MIB))

static bool is_parent(const struct ht_capture *capture, unsigned long pid) {
    ht_vector_each (process, &capture->processes)
        if (process->parent_pid == pid)
            return true;
    return false;
}

// Whether the text from "process PID" on tells of work that was not recorded.
static bool begins_with_unseen_work(const struct ht_capture *capture, const struct ht_selection *selection,
                                    const char *text) {
    static const char with_size[] = ") " HT_WAS_NOT_RECORDED_AND_HAD;
    char *words;
    unsigned long pid = strtoul(text + strlen("process "), &words, 10);
    if (!pid || (selection->pid && selection->pid != pid))
        return false;
    const char *size = strstr(words, with_size);
    if (!size)
        return ht_starts_with(words, " " HT_WAS_NOT_RECORDED) || ht_starts_with(words, " " HT_RAN_ON_UNRECORDED) ||
               ht_starts_with(words, " " HT_STARTED_ANOTHER_PROGRAM);
    int64_t bytes = ht_whole(strtod(size + strlen(with_size), NULL) * (double)HT_MIB);
    return bytes >= (is_parent(capture, pid) ? MOST_WRAPPER_BYTES : LEAST_WORKER_BYTES) ||
           (!is_parent(capture, pid) && ht_capture_run(capture)->peak_resident_bytes < 2 * LEAST_WORKER_BYTES);
}

// Only the warnings tell of processes that were not recorded.
static bool tells_of_unseen_work(const struct ht_capture *capture, const struct ht_selection *selection,
                                 const char *warning) {
    const char *merged = strstr(warning, ": process ");
    if (ht_starts_with(warning, "process "))
        return begins_with_unseen_work(capture, selection, warning);
    return merged && begins_with_unseen_work(capture, selection, merged + strlen(": "));
}

// A process that outlived the command, as a daemon does, and is large enough to be its work; or NULL. The helpers of
// multiprocessing end only after their program has.
static const struct ht_process *find_survivor(const struct ht_capture *capture, const struct ht_selection *selection) {
    const struct ht_run *run = ht_capture_run(capture);
    if (run->was_attached || capture->processes.items[run->first_process].ending != HT_ENDING_EXITED)
        return NULL;
    int64_t most_bytes = 0;
    ht_vector_each (process, &capture->processes)
        most_bytes = ht_max(most_bytes, process->peak_resident_bytes);
    ht_vector_each (process, &capture->processes) {
        bool is_work = process->peak_resident_bytes >= most_bytes / 2 &&
                       !strstr(ht_capture_string(capture, process->command), "from multiprocessing.");
        if (process->pid && !process->end_ns && (selection->pid ? selection->pid == process->pid : is_work))
            return process;
    }
    return NULL;
}

bool ht_check_nothing_unseen(const struct ht_capture *capture, const struct ht_selection *selection,
                             struct ht_error *error) {
    const struct ht_run *run = ht_capture_run(capture);
    int64_t until_ns = ht_selection_is_moment(selection) ? selection->at_ns : ht_selection_window(selection).to_ns;
    if (!run->complete && (until_ns >= run->duration_ns || capture->cut.has_lost_ticks))
        return ht_fail(error,
                       "the capture is incomplete: it stops at %s, because the run is still going, the recorder was "
                       "killed or the file was cut short",
                       ht_duration_label(run->duration_ns).text);
    const struct ht_process *survivor = until_ns >= run->duration_ns ? find_survivor(capture, selection) : NULL;
    if (survivor)
        return ht_fail(error, "process %u (%.200s) went on after the recording had ended; record with --wait",
                       survivor->pid, ht_short_command(capture, survivor));
    bool has_unrecorded = false;
    ht_vector_each (warning, &capture->warnings) {
        const char *text = ht_capture_string(capture, warning->text);
        if (tells_of_unseen_work(capture, selection, text))
            return ht_fail(error, "%s", text);
        bool is_unrecorded = strstr(text, HT_WAS_NOT_RECORDED);
        if (has_unrecorded && !is_unrecorded && !selection->pid && strstr(text, HT_MORE_WARNINGS))
            return ht_fail(error,
                           "more processes were not recorded than the capture lists, and any may have done the work");
        has_unrecorded |= is_unrecorded;
    }
    return true;
}
