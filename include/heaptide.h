/* heaptide: memory accounting inside your own process. Link with -lheaptide, preload the library, or dlopen it.
 * It is dormant until heaptide_start, unless the program runs under `heaptide run` or HEAPTIDE_OUTPUT is set.
 *
 * Unless a function says otherwise:
 *   Threads: any thread may call it at any time, while others allocate.
 *   Signals: it is not async-signal-safe.
 *   Fork:    it may be called in a forked child. The child records afresh, with the same options; the blocks that it
 *            inherited, and all stack ids and measures, stay its parent's.
 * No function's own allocations are counted.
 *
 * Structs only ever grow at the end. Set `struct_size` to the size of yours, and leave zero what you do not set.
 * Where there is an array of them, pass the size of one as `item_size`.
 */
#ifndef HEAPTIDE_H
#define HEAPTIDE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef HEAPTIDE_API
#define HEAPTIDE_API __attribute__((visibility("default")))
#endif

enum heaptide_code {
    HEAPTIDE_OK = 0,
    HEAPTIDE_BAD_ARGUMENT = 1, /* The message gives what is allowed. */
    HEAPTIDE_BAD_STATE = 2,    /* Such as starting twice. */
    HEAPTIDE_SYSTEM_ERROR = 3  /* Such as a file that cannot be written. */
};

/* Filled in on failure. Every function that takes one accepts NULL. This struct never grows. */
struct heaptide_error {
    enum heaptide_code code;
    int os_errno; /* 0 unless the system gave the cause. */
    char message[1024];
};

/* ---- Starting and stopping ---- */

enum heaptide_level {
    HEAPTIDE_LEVEL_DEFAULT = 0, /* COUNT; but SAMPLE with an output alone, and EXACT with `events`. */
    HEAPTIDE_LEVEL_SAMPLE = 1,  /* Estimated totals; stacks for a sample. */
    HEAPTIDE_LEVEL_EXACT = 2,   /* Exact totals; a stack for every block. */
    HEAPTIDE_LEVEL_COUNT = 3    /* Exact totals; stacks for a sample. */
};

enum heaptide_switch { HEAPTIDE_DEFAULT = 0, HEAPTIDE_ON = 1, HEAPTIDE_OFF = 2 };

struct heaptide_options {
    size_t struct_size;

    /* Where the capture goes. With neither, there is no file and no other process. */
    const char *path;
    int fd; /* If above 0, a descriptor to write it to. It stays yours to close. */
    bool overwrite;
    bool no_source; /* Store no source lines. */
    bool events;    /* Also log every allocation and free. Needs an output and the exact level. */

    /* Whether to record the programs that this one starts, into the same capture; forked children are recorded unless
     * it is OFF. ON sets LD_PRELOAD and HEAPTIDE_RECORDER until heaptide_stop, which is as unsafe beside other
     * threads' getenv as any setenv is. */
    enum heaptide_switch children;

    enum heaptide_level level;
    enum heaptide_switch stacks; /* As heaptide_set_stacks. By default as they are: at first, on. */
    enum heaptide_switch native; /* Native frames. By default on, except beside Python frames at the exact level. */
    uint32_t depth;              /* Frames kept: up to 4096; by default 512. */
    uint64_t sample_bytes;       /* The mean gap between samples: up to 1 TiB; by default 64 KiB. */
    uint64_t track_above_bytes;  /* Every block of this size or more has a stack: up to 1 TiB; by default 256 KiB. */
    uint64_t seed;               /* By default a random one. */
    uint64_t reservoir;          /* For heaptide_drain_samples: up to 1048576. Needs the count or exact level. */
    uint64_t interval_ns;        /* The finest tick of the capture's timeline: 1 ms to an hour. */
    uint64_t max_capture_bytes;  /* At least 4 KiB; by default 64 MiB, or 1 GiB with `events`. */
    uint64_t max_ledger_bytes;   /* Memory for stacks: 64 KiB to 4 GiB; by default 256 MiB. */

    /* Sampling time needs an output. Each of these implies `cpu`. */
    uint32_t cpu_rate; /* Samples for each second of a thread's CPU time: up to 1000; by default 100. */
    bool cpu;          /* Also sample where every thread spends CPU time. */
    bool wall;         /* And where threads wait. */
    bool no_memory;    /* Record time alone. */

    /* Also find who holds the memory: at new heights, and when recording stops. Needs an output, and the count or exact
     * level. */
    bool objects;
};

/* Begins to record. Blocks that exist already are never counted. `options` may be NULL. With an output it starts the
 * recorder, a process that wait() does not see. Fails if recording is on, as it is under `heaptide run`. */
HEAPTIDE_API enum heaptide_code heaptide_start(const struct heaptide_options *options, struct heaptide_error *error);

/* Ends recording, and returns once the capture is whole. The figures stay readable until the next start. Exiting stops
 * too. Fails if recording is off, or belongs to `heaptide run`. In a forked child it ends only that child's part.
 * If no descriptor is free it ends recording but fails, and the capture is whole only once the process has ended.
 * This, heaptide_start and heaptide_flush fail with ETIMEDOUT if the recorder is stopped or stuck. */
HEAPTIDE_API enum heaptide_code heaptide_stop(struct heaptide_error *error);

/* Signals: safe. */
HEAPTIDE_API bool heaptide_active(void);

/* The capture, if there is one, is up to date when this returns. */
HEAPTIDE_API enum heaptide_code heaptide_flush(struct heaptide_error *error);

/* In heaptide_stats, sets the totals to zero and the peak to what is live. It does not alter a capture. */
HEAPTIDE_API enum heaptide_code heaptide_reset(struct heaptide_error *error);

/* Finds who holds this process's memory now, and saves a capture with that one snapshot at `path`, in place of any file
 * there. It works whether recording is on or not; native blocks and allocating lines are known only if it is. The
 * program pauses while it is cloned, and the caller waits until the clone has been walked. In a process that runs
 * Python it takes the GIL for the pause. Fails if memory has no room for the clone, or the system refuses one. */
HEAPTIDE_API enum heaptide_code heaptide_save_objects(const char *path, struct heaptide_error *error);

/* While stacks are off, blocks are still counted, under the one stack "[stacks off]". Signals: both are safe. */
HEAPTIDE_API void heaptide_set_stacks(bool enabled);
HEAPTIDE_API bool heaptide_stacks_enabled(void);

/* ---- Figures ---- */

struct heaptide_stats {
    size_t struct_size;
    enum heaptide_level level; /* Of the present or last recording; DEFAULT if there has been none. */

    /* Estimates at the sample level. While other threads allocate, the live figures are not those of one instant. */
    uint64_t live_bytes, live_count;
    uint64_t peak_bytes, peak_count; /* The count is of the blocks that were live at that moment. */
    uint64_t total_bytes, total_count;

    /* Three tiers that add up to what is live. */
    uint64_t untracked_bytes, untracked_count; /* Counted without a stack. */
    uint64_t sampled_bytes, sampled_count;     /* The samples; at the sample level, what they stand for. */
    uint64_t tracked_bytes, tracked_count;     /* Sure to have a stack: large ones, or all at the exact level. */

    uint64_t pool_bytes, pool_count; /* The part of what is live that came from heaptide_note_alloc. */
    uint64_t overhead_bytes;         /* The resident memory of heaptide's own tables. */

    /* What the allocator says of itself, whether recording is on or not. mimalloc keeps no count of bytes in use, so
     * there it is heaptide's own count of the malloc family's blocks. */
    const char *allocator_name; /* "glibc", "jemalloc", "tcmalloc", "mimalloc" or "unknown". */
    uint64_t allocator_used_bytes, allocator_capacity_bytes;
};

/* It takes time in proportion to the number of distinct stacks, and glibc's figures to the number of free chunks. */
HEAPTIDE_API enum heaptide_code heaptide_stats(struct heaptide_stats *stats, struct heaptide_error *error);

/* Names a stack for the rest of the process's life. 0 is the empty stack. */
typedef uint32_t heaptide_stack_id;

struct heaptide_stack {
    heaptide_stack_id id;
    uint64_t bytes, count; /* Samples are scaled up to what they stand for. */
};

/* Fills `stacks` with those that hold the most live bytes, largest first, and returns how many it filled. */
HEAPTIDE_API size_t heaptide_top_stacks(struct heaptide_stack *stacks, size_t capacity, size_t item_size);

enum heaptide_domain {
    HEAPTIDE_DOMAIN_MALLOC = 0,
    HEAPTIDE_DOMAIN_MAPPING = 1,
    HEAPTIDE_DOMAIN_PYTHON_RAW = 2,
    HEAPTIDE_DOMAIN_PYTHON_MEM = 3,
    HEAPTIDE_DOMAIN_PYTHON_OBJECT = 4,
    HEAPTIDE_DOMAIN_POOL = 5,
    HEAPTIDE_DOMAIN_BUILT_IN = 6 /* An allocator that is built into the program or a library. */
};

struct heaptide_block {
    size_t struct_size;
    uint64_t size;
    heaptide_stack_id stack; /* 0 for a block that was counted without one. */
    enum heaptide_domain domain;
    uint64_t thread; /* In a sample, the id of the thread that allocated it, as gettid gives it. Otherwise 0. */
};

/* Finds the live, recorded block that starts at `address`: a pool's before any other. At the sample level most small
 * blocks are not recorded. No other thread may free the block meanwhile. */
HEAPTIDE_API bool heaptide_lookup(const void *address, struct heaptide_block *block);

/* Takes a uniform sample of the allocations since the last drain, and begins a new one. It has as many as `reservoir`
 * and `capacity` allow: `*filled`, in no order, out of `*allocations`. */
HEAPTIDE_API enum heaptide_code heaptide_drain_samples(struct heaptide_block *samples, size_t capacity,
                                                       size_t item_size, size_t *filled, uint64_t *allocations,
                                                       struct heaptide_error *error);

/* ---- The frames of a stack ---- */

enum heaptide_frame_kind { HEAPTIDE_FRAME_MARKER = 0, HEAPTIDE_FRAME_PYTHON = 1, HEAPTIDE_FRAME_NATIVE = 2 };

/* Its strings are never NULL, are empty where unknown, and last until the visitor returns. */
struct heaptide_frame {
    size_t struct_size;
    enum heaptide_frame_kind kind;
    uint32_t line;
    const char *function, *file;

    /* For native frames. */
    const char *module, *build_id; /* The path, and hexadecimal digits. */
    uint64_t offset;               /* Within the call instruction, as the module's symbol table would give it. */
    const void *address;           /* The same place in memory; NULL if the module may have been unloaded. */
};

/* Returns false to stop. It may allocate, and call any function here. */
typedef bool heaptide_frame_visitor(const struct heaptide_frame *frame, void *context);

/* Visits a stack's frames, innermost first. With `native_names` it gives native frames their demangled names, files,
 * lines and inlined calls, for which it loads libheaptide-reader.so from beside this library; if that is missing, they
 * stay without. Returns false if `stack` is not one. */
HEAPTIDE_API bool heaptide_stack_frames(heaptide_stack_id stack, bool native_names, heaptide_frame_visitor *visit,
                                        void *context);

/* Writes the named frames, innermost first, a line each: "parse (reader.c:12)".
 * Returns the length, as snprintf does. */
HEAPTIDE_API size_t heaptide_format_stack(heaptide_stack_id stack, char *text, size_t capacity);

/* ---- Tags ----
 * A tag marks all that the calling thread allocates and spends, until it is changed or removed. Tags may be set whether
 * recording is on or not. A forked child keeps its thread's; a new thread has none. */

/* Sets the tag of this key, or removes it if `value` is NULL. Each call with a value counts as one piece of work, such
 * as a request. A key has 1 to 32 letters, digits, '_', '.' or '-'. A value is cut at 200 bytes, and those after a
 * key's first 500 are all "[other]". Returns false, and changes nothing, for a bad key or a process's 17th. */
HEAPTIDE_API bool heaptide_set_tag(const char *key, const char *value);

/* All of the calling thread's tags, to be put back later or to be given to another thread. 0 is none. */
typedef uint32_t heaptide_tags_id;
HEAPTIDE_API heaptide_tags_id heaptide_save_tags(void);
HEAPTIDE_API void heaptide_restore_tags(heaptide_tags_id tags);

/* ---- Custom allocators ----
 * Signals: safe, though a call that interrupts heaptide itself is ignored. */

/* A block of a pool or an arena, at any alignment. It is counted apart from, and in addition to, the block that it is
 * carved from, even at the same address.
 * Noting an address twice frees the first; freeing an unknown one does nothing. */
HEAPTIDE_API void heaptide_note_alloc(const void *address, size_t size);
HEAPTIDE_API void heaptide_note_free(const void *address);

/* For a layer over another allocator, such as a language's global one. `call` makes the request, and whatever it
 * allocates or maps meanwhile is not counted again. It must return, and not throw or longjmp. Call heaptide_wrap_free
 * just before the block is freed. */
typedef void *heaptide_allocating_call(void *context);
HEAPTIDE_API void *heaptide_wrap_alloc(heaptide_allocating_call *call, void *context, size_t size);
HEAPTIDE_API void *heaptide_wrap_realloc(heaptide_allocating_call *call, void *context, const void *old, size_t size);
HEAPTIDE_API void heaptide_wrap_free(const void *address);

/* ---- Measuring one piece of work ----
 * A measure counts exactly the blocks that are allocated between its begin and its end. Measures may nest and overlap,
 * work whether recording is on or not, and do not alter a capture. Stacks with Python frames have only those. */

struct heaptide_measure;

struct heaptide_measure_options {
    size_t struct_size;
    bool current_thread_only;
    const char *ignored_file; /* Leave out blocks whose innermost Python frame is in this file. */
    bool native;              /* Give native frames to stacks that have Python frames too. */
};

struct heaptide_measure_stats {
    size_t struct_size;
    uint64_t live_bytes, live_count;
    uint64_t peak_bytes, peak_count;
    uint64_t total_bytes, total_count;
};

enum heaptide_view { HEAPTIDE_VIEW_PEAK = 0, HEAPTIDE_VIEW_LIVE = 1, HEAPTIDE_VIEW_ALLOCATED = 2 };

/* `options` may be NULL. The first measure in a process installs the hooks, and they stay. */
HEAPTIDE_API enum heaptide_code heaptide_measure_begin(const struct heaptide_measure_options *options,
                                                       struct heaptide_measure **measure, struct heaptide_error *error);

/* Freezes its figures. Fails if they are incomplete, because memory ran out. Ending twice does nothing. */
HEAPTIDE_API enum heaptide_code heaptide_measure_end(struct heaptide_measure *measure, struct heaptide_error *error);

/* These two may be called before or after the end. */
HEAPTIDE_API void heaptide_measure_stats(const struct heaptide_measure *measure, struct heaptide_measure_stats *stats);
HEAPTIDE_API size_t heaptide_measure_top_stacks(const struct heaptide_measure *measure, enum heaptide_view view,
                                                struct heaptide_stack *stacks, size_t capacity, size_t item_size);

struct heaptide_extent {
    uintptr_t address;
    size_t size;
};

/* Lists the measure's live blocks, in no order, and returns how many there are, which may be more than `capacity`.
 * They are known only until the end. Mappings are left out. */
HEAPTIDE_API size_t heaptide_measure_blocks(const struct heaptide_measure *measure, struct heaptide_extent *blocks,
                                            size_t capacity);

/* Ends it if need be. Accepts NULL. */
HEAPTIDE_API void heaptide_measure_destroy(struct heaptide_measure *measure);

#ifdef __cplusplus
}
#endif

#endif
