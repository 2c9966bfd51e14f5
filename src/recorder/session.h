// One recording, from listening to a saved capture: what `heaptide run` and `heaptide serve` have in common.
// Call the functions in the order in which they are declared. A session must not be moved.
#pragma once

#include "capture/destination.h"
#include "recorder/tree/recorder.h"

// Is shown the capture on the recorder's thread, after each tick has been saved. It must not keep the recorder waiting
// until the last call, which comes when every name is known. It returns a warning for the capture, or NULL.
struct ht_observer {
    const char *(*see)(void *context, const struct ht_capture *capture, bool awaits_names, bool is_last); // Optional.
    void *context;
    void (*renumber)(void *context, const uint32_t *row_ids); // After processes have been folded. Optional.
};

// Shows a recording while it is made, from another process. The recorder calls these functions on its own thread.
struct ht_viewer {
    // Once, when the program is being recorded and the capture is at `path`, which is NULL for a pipe or a device.
    void (*begin)(void *context, const char *path);
    // Before the recorder stops because its program has, and after it has been continued. Attaching needs neither.
    void (*suspend)(void *context);
    void (*resume)(void *context);
    void *context;
};

struct ht_record_options {
    struct ht_destination_options output;

    enum ht_level level;
    enum ht_native_frames native_frames;
    bool wants_runtime_lines; // For the frames of the C library and of CPython too.
    uint64_t sample_bytes, track_above_bytes;
    uint64_t seed;  // 0 for a random one.
    uint64_t depth; // 1 to HT_MAX_DEPTH.

    uint64_t cpu_rate; // 0 to sample no time, or 1 to HT_MAX_CPU_RATE.
    bool samples_waits, skips_memory;
    bool takes_snapshots;
    // Optional. Called while snapshots keep the end of the recording waiting, and with `clones` 0 afterwards.
    void (*on_snapshot_progress)(size_t clones, uint64_t objects, int64_t waited_ns);
    struct ht_observer observer;

    bool follow_children, wait_for_daemons, store_source, logs_events;
    int64_t interval_ns; // 0 lets the recorder choose, and thin the timeline at the end.
    uint64_t max_capture_bytes;
    uint64_t max_ledger_bytes; // HT_LEDGER_MIN_BYTES to HT_LEDGER_MAX_BYTES.
};

struct ht_session {
    const struct ht_record_options *options;
    struct ht_settings settings; // For the agents. It has `only_pid` once the session has begun.
    struct ht_listener listener;
    struct ht_destination output; // The caller creates it before beginning.
    struct ht_writer *writer;     // NULL until it has begun.
    struct ht_resolver *resolver;
    struct ht_recorder recorder;
    int cgroup_pid; // A process in the cgroup to report on; 0 for the recorder's own. Set it before beginning.
    int64_t oom_kills_before;
    int owner_pid;       // The process that may ask it to stop, or 0.
    int stop_connection; // Where that process waits for the outcome; -1 until it has asked.
    // Called once the capture has been ended for lack of memory, on any thread. It must not allocate. Optional.
    void (*after_out_of_memory)(struct ht_session *session);
    // For a caller that reads signals itself: whether one has asked to end since the last call. Optional.
    bool (*is_interrupted)(struct ht_session *session);
    bool is_cancelled; // The owner has asked with HT_REQUEST_CANCEL.
};

// Call ht_session_deinit even after a failure.
bool ht_session_init(struct ht_session *session, const struct ht_record_options *options, struct ht_error *error);

struct ht_first_process {
    int pid, parent_pid;
    ht_buffer arguments; // Each ended by a zero byte.
};

// Takes over the output's descriptor, and writes the start of the capture. `capture` is empty, and stays the caller's.
bool ht_session_begin(struct ht_session *session, struct ht_capture *capture, const struct ht_first_process *first,
                      struct ht_error *error);

// In place of ht_session_begin, for a process that is running already. `tid` is any of its threads that is alive, and
// `exec_cause` says why the programs that it starts are not recorded, unless its agent passes the recording on.
bool ht_session_begin_midway(struct ht_session *session, struct ht_capture *capture, int pid, int tid,
                             const char *exec_cause, struct ht_error *error);

// The caller's part in the loop. `is_over` is asked at every waking, before any tick.
struct ht_session_watch {
    struct pollfd fds[2]; // They wake the loop. One that is not needed is -1.
    bool (*is_over)(void *context, const struct pollfd *fds);
    void *context;
    int64_t until_ns; // A time of the run at which to stop, or 0.
};

// Records until the watch says so, or the owner asks to stop.
void ht_session_follow(struct ht_session *session, const struct ht_session_watch *watch);
void ht_session_follow_until_readable(struct ht_session *session, int fd);

// Takes in the ledgers that have come. For `is_over`, before it tells the recorder of a process.
void ht_session_admit(struct ht_session *session);
int64_t ht_session_elapsed_ns(const struct ht_session *session);

// Waits, without ticks, until the snapshots that have come are in the capture or lost. Ctrl-C ends their walks.
void ht_session_await_snapshots(struct ht_session *session);

// Takes the last tick. `survivor_advice` ends the warning about processes that are still running.
void ht_session_end(struct ht_session *session, const char *survivor_advice);

// Waits for names, and completes the file, under another name if it has lost its own: see ht_rescue_capture.
bool ht_session_save(struct ht_session *session, struct ht_error *error);

struct ht_run_result {
    struct ht_capture capture;
    char *path;
    char *notice; // Tells the user of a path that is not the one asked for. Usually NULL.
    bool saved;
    struct ht_error save_error; // Why not.
    int wait_status;
};

// Calls ht_session_save, and fills in the result's `path`, `notice`, `saved` and `save_error`.
void ht_save_result(struct ht_run_result *result, struct ht_session *session);

// Closes the file. It leaves `stop_connection` to the caller.
void ht_session_deinit(struct ht_session *session);
