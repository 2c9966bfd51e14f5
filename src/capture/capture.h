// A capture in memory: what the recorder builds, the writer saves, the reader restores and every profile is made from.
//
// It is a set of tables. A record's id is its index; record 0 of each table is all zeros and stands for "none", and
// string 0 is empty. Every id in a capture that was read has been checked, but its numbers may be anything, and its
// strings any bytes but zero. Times are nanoseconds since the run began. docs/capture-format.md has the file's layout.
#pragma once

#include <signal.h>

#include "base/bytes.h"
#include "base/tally.h"
#include "capture/snapshot_records.h"

// Python and native frames are each cut at 4096, and a thread's stack may hang from those that started it.
#define HT_CAPTURE_MAX_DEPTH 65536
#define HT_CAPTURE_MAX_INLINED 256

// A place in the source code.
struct ht_symbol {
    uint32_t function, file; // Strings; either may be empty.
    uint32_t line;           // 0 if unknown.
    uint32_t source;         // String: the text of that line.
    uint32_t inlined_into;   // The symbol of the call that was inlined. Less than this symbol's id.
    uint32_t is_coroutine;   // The function is an `async def` of Python's.
};

struct ht_frame {
    uint32_t kind;             // enum ht_frame_kind. A marker's words are its symbol's function.
    uint32_t symbol;           // The innermost. 0 for a native frame whose name is not known.
    uint32_t module, build_id; // Strings, in native frames: the path, and hexadecimal digits.
    uint32_t address;          // Within the call instruction, as the module's symbol table would give it.
};

// A stack: a frame under the stack of its caller.
struct ht_node {
    uint32_t parent; // Less than this node's id.
    uint32_t frame;
};

// One thread, or several of like names that ran one after another.
struct ht_capture_thread {
    uint32_t name;
};

enum ht_ending {
    HT_ENDING_UNKNOWN,
    HT_ENDING_EXITED,
    HT_ENDING_KILLED,
    HT_ENDING_STOPPED, // The process stopped recording, and went on.
    HT_ENDING_COUNT
};

struct ht_process {
    uint32_t pid, parent_pid;
    uint32_t command;      // String: the last program that it ran, with arguments quoted as for a shell.
    uint32_t ending, code; // enum ht_ending, and the exit status or the signal.
    int64_t start_ns;
    int64_t end_ns; // 0 if it was still running.
    int64_t peak_resident_bytes;
    uint32_t host; // String; empty if unknown.
    // If not 0, the record stands for this many processes, and has no pid. See folding.h.
    int64_t folded_count;
};

static inline int64_t ht_process_count(const struct ht_process *process) {
    return ht_max(process->folded_count, 1);
}

// SIGTERM is how a service is stopped and a worker is retired, so it is no killing.
static inline bool ht_process_was_killed(const struct ht_process *process) {
    return process->ending == HT_ENDING_KILLED && process->code != SIGTERM;
}

static inline bool ht_process_has_failed(const struct ht_process *process) {
    return ht_process_was_killed(process) || (process->ending == HT_ENDING_EXITED && process->code);
}

// One address space of a process, from fork or exec to exec or exit: what one ledger described. A process's own peak is
// that of its image with the highest peak, and its end is that of its last image.
struct ht_image {
    uint32_t process;
    uint32_t command;
    uint32_t has_end;    // Its rows have their `end`. Otherwise their `live` stands for it.
    uint32_t left_early; // The image was gone before the run's end. See ht_image_is_at_end.
    int64_t start_ns, end_ns;
    int64_t peak_bytes, peak_ns;  // The sum of its rows' `peak`, and when that was.
    int64_t earlier_bytes;        // What it held when it was attached to, or began to record itself. No row has that.
    int64_t life_count, lived_ns; // The lives that its life curves sum, and their total length. 0 if it has no curves.
    uint32_t counts_at_end;       // It has left early, but is a program that the run's wrapper ran.
};

// Whether the rows of the image are part of the tree's end.
static inline bool ht_image_is_at_end(const struct ht_image *image) {
    return !image->left_early || image->counts_at_end;
}

// The blocks that one thread allocated from one stack, or the time that it spent there. Sampled figures are already
// weighted.
struct ht_row {
    uint32_t image, thread, node; // A node of 0 is an unknown stack.
    uint32_t allocator;           // enum ht_allocator
    uint32_t size_class;          // 0 if every block was counted. Samples in one class differ little in their weight.
    struct ht_tally peak;         // Live at its image's own peak.
    struct ht_tally tree_peak;    // Live at the peak of all processes together.
    struct ht_tally end;
    struct ht_tally live, total; // As of the last tick: the sums of the row's changes.
};

// At the count level, a row that only makes the sum of all rows exact. Its stack is the marker [not sampled].
static inline bool ht_row_is_balancing(const struct ht_row *row) {
    return row->size_class >= HT_SIZE_CLASS_CORRECTION;
}

static inline bool ht_row_is_sampled(const struct ht_row *row) {
    return row->size_class && !ht_row_is_balancing(row);
}

// Memory at one moment, and the most that there was since the moment before.
struct ht_usage {
    int64_t time_ns;
    int64_t heap_bytes, heap_high_bytes;
    int64_t resident_bytes, resident_high_bytes;
    int64_t cpu_ns; // Used so far, as the kernel counts it.
};

struct ht_tick {
    struct ht_usage usage; // Of the whole tree.
    size_t changes_end;    // In `changes`. They start where the previous tick's end. See timeline.h.
};

// One image's usage at a tick, if it differs from its last.
struct ht_reading {
    uint32_t image;
    struct ht_usage usage;
};

// What is counted for a row beside its heap. The values are stored in captures, which may have later ones too.
enum ht_series {
    HT_SERIES_TEMPORARY,   // Blocks that were freed before their thread allocated another.
    HT_SERIES_UNTOUCHED,   // The bytes of its live blocks that are not resident.
    HT_SERIES_PYTHON_TIME, // On a processor, in the interpreter.
    HT_SERIES_NATIVE_TIME, // On a processor, anywhere else.
    HT_SERIES_WAIT_TIME,   // On none.
    // The resident bytes of what is no heap. Its rows have no blocks and no thread, and their stacks end in one of the
    // markers below. The steps of an image that leaves early come back to 0.
    HT_SERIES_BESIDE_HEAP,
    // How often work began under a tag. Its rows have no blocks and no thread, and their stacks end in that tag.
    HT_SERIES_TAG_ENTRIES,
    HT_SERIES_COUNT
};

#define HT_SHARED_MARKER "[shared memory]"
#define HT_HUGE_PAGES_MARKER "[huge pages]"
#define HT_STACK_MARKER "[thread stack]"
#define HT_COPIED_MARKER "[copied on write]"

// How much one series of a row moved by a tick, since the tick before. Steps are in order of time.
struct ht_step {
    int64_t time_ns;
    uint32_t series, row;
    struct ht_tally change;
};

// What an image's resident pages were used for. The values are stored in captures.
enum ht_part {
    HT_PART_HEAP,      // The resident part of the live heap.
    HT_PART_ALLOCATOR, // Pages of malloc's that hold no live block.
    HT_PART_ARENAS,    // Pages of Python's arenas that hold no live block.
    HT_PART_FILES,
    HT_PART_STACKS,
    HT_PART_SHARED,
    HT_PART_COPIED, // A forked image's copies of the pages of its parent's blocks.
    HT_PART_PROFILER,
    HT_PART_REST,
    HT_PART_COUNT
};

// One image's resident memory at a tick, in parts that add up to what the kernel said.
struct ht_rss_scan {
    uint32_t image;
    int64_t time_ns;
    int64_t parts[HT_PART_COUNT];
    int64_t untouched_bytes;   // Of the live heap.
    int64_t mapped_file_bytes; // Whether resident or not.
    int64_t shared_bytes;      // The share of the parts' sum that falls to other processes, which map those pages too.
    int64_t shared_file_bytes; // The part of that which is in files.
    int64_t mapped_heap_bytes; // Of malloc's arenas and other anonymous memory, whether resident or not. 0 in a sum.
};

// All that an image has allocated in blocks of more than half of 2^`power` bytes, up to that.
struct ht_size_bin {
    uint32_t image, power;
    struct ht_tally allocated;
};

enum { HT_LIFE_PARTS = 8 };

// What a row held as its process aged, kept because thinning and folding take that from the ticks. See life_curves.h.
struct ht_life_curve {
    uint32_t image;
    uint32_t row;                 // 0 for the image's resident memory.
    int64_t rising_count;         // The lives in which it rose in both the earlier and the later half.
    int64_t bytes[HT_LIFE_PARTS]; // In the middle of each equal part of a life, summed over the image's `life_count`.
};

struct ht_warning {
    uint32_t text;
};

enum ht_log {
    HT_LOG_NONE,
    HT_LOG_WHOLE, // So far, if the run is not complete.
    HT_LOG_CUT,   // The log ends before the run does, and a warning says why.
};

// There is one, with the id 1.
struct ht_run {
    uint32_t command;  // String: as it was typed, quoted as for a shell.
    uint32_t folder;   // String: where it was typed.
    uint32_t level;    // enum ht_level
    uint32_t complete; // The recorder saw the run to its end.
    uint32_t first_process;
    int64_t sample_bytes, track_above_bytes;
    int64_t start_unix_ns, duration_ns;
    int64_t peak_bytes, peak_ns; // The sum of the rows' `tree_peak`, and when that was.
    int64_t peak_resident_bytes; // With pages that processes share counted once.
    int64_t symbols_ns;          // Spent on names after the program had ended.
    int64_t cgroup_limit_bytes;  // 0 if there is none.
    int64_t cgroup_oom_kills;    // During the run; -1 if the system does not say.
    uint32_t log;                // enum ht_log: of events. See events.h.
    int64_t event_count;
    uint32_t cpu_rate;     // Samples a second; 0 if time was not sampled.
    uint32_t has_wall;     // Waiting was sampled too.
    uint32_t lacks_memory; // Only time was recorded.
    uint32_t has_details;  // Temporary blocks, sizes, RSS scans and `cpu_ns` were recorded.
    uint32_t was_attached; // The first process was running already.
};

// Where the event log of a capture that was read is. One that is being recorded does not keep its log.
struct ht_log_source {
    bool is_in_file;
    int fd;
    uint64_t start;   // Of the file's first chunk.
    ht_buffer chunks; // If there is no file to go back to.
};

// Of a file that was cut short: the times up to which its ticks and its steps are whole.
struct ht_cut {
    bool has_lost_ticks, has_lost_steps;
    int64_t ticks_ns, steps_ns;
};

struct ht_capture {
    ht_buffer text; // The strings, each ended by a zero byte.
    HT_VECTOR(size_t) strings;
    HT_VECTOR(struct ht_symbol) symbols;
    HT_VECTOR(struct ht_frame) frames;
    HT_VECTOR(struct ht_node) nodes;
    HT_VECTOR(struct ht_capture_thread) threads;
    HT_VECTOR(struct ht_process) processes;
    HT_VECTOR(struct ht_image) images;
    HT_VECTOR(struct ht_row) rows;
    ht_buffer changes;
    HT_VECTOR(struct ht_tick) ticks;
    HT_VECTOR(struct ht_reading) readings;
    HT_VECTOR(struct ht_step) steps;
    HT_VECTOR(struct ht_rss_scan) scans; // In order of time.
    HT_VECTOR(struct ht_size_bin) size_bins;
    HT_VECTOR(struct ht_life_curve) life_curves;
    HT_VECTOR(struct ht_snapshot) snapshots;
    HT_VECTOR(struct ht_holder) holders;
    HT_VECTOR(struct ht_holder_type) holder_types;
    HT_VECTOR(struct ht_holder_stack) holder_stacks;
    HT_VECTOR(struct ht_warning) warnings;
    HT_VECTOR(struct ht_run) runs;
    struct ht_log_source log_source;
    struct ht_cut cut;
};

// An empty capture, with record 0 of each table and a zeroed run.
void ht_capture_init(struct ht_capture *capture);
void ht_capture_deinit(struct ht_capture *capture);

// Adds a string, up to any zero byte in it, without looking for an equal one.
uint32_t ht_capture_add_string(struct ht_capture *capture, const char *bytes, size_t length);

// Initialises `copy`, which gets no event log. Without `has_timeline` its rows still have their `live` and `total`.
void ht_capture_copy(struct ht_capture *copy, const struct ht_capture *capture, bool has_timeline);

void ht_capture_warn(struct ht_capture *capture, const char *text);

static inline bool ht_capture_has_folds(const struct ht_capture *capture) {
    ht_vector_each (process, &capture->processes)
        if (process->folded_count)
            return true;
    return false;
}

// With each process that was folded.
int64_t ht_capture_process_count(const struct ht_capture *capture);

// Valid until the next string is added.
static inline const char *ht_capture_string(const struct ht_capture *capture, uint32_t id) {
    return (const char *)capture->text.items + capture->strings.items[id];
}

// The words of a marker, or "" for a frame of another kind.
static inline const char *ht_frame_marker(const struct ht_capture *capture, uint32_t id) {
    const struct ht_frame *frame = &capture->frames.items[id];
    return frame->kind == HT_FRAME_MARKER ? ht_capture_string(capture, capture->symbols.items[frame->symbol].function)
                                          : "";
}

bool ht_node_is_marker(const struct ht_capture *capture, uint32_t node, const char *name);

// Whether the row has a forked image's copies of the pages of its parent's blocks.
static inline bool ht_row_is_copy(const struct ht_capture *capture, const struct ht_row *row) {
    return ht_node_is_marker(capture, row->node, HT_COPIED_MARKER);
}

static inline struct ht_run *ht_capture_run(const struct ht_capture *capture) {
    return &capture->runs.items[1];
}
