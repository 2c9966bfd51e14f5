// The ledger: the shared memory in which one process counts and from which the recorder reads.
//
//   | header | thread slots | dirty map | records ...
//
// Records are appended and never move or die. Each is named by its offset: in 8-byte words for texts, frames and
// nodes, and in rows for rows. 0 names nothing. A record is complete before any other refers to it.
// The layout is private to one build of heaptide. The recorder must treat every byte as possibly garbage.
#pragma once

#include "base/tally.h"
#include "ledger/pools.h"
#include "ledger/snapshot.h"
#include "ledger/waits.h"

// Raise it whenever the layout or the handshake changes: a program may carry a library of another build.
#define HT_LEDGER_VERSION 5u
#define HT_LEDGER_MIN_BYTES (64 * HT_KIB)
#define HT_LEDGER_MAX_BYTES (4 * HT_GIB)

enum {
    HT_LEDGER_WORD = 8,
    HT_LEDGER_SLOTS = 16384,
    HT_LEDGER_REAPED = 4096,
    HT_LEDGER_EVENTS = 65536,
    HT_LEDGER_COMMAND_BYTES = 2048,
    HT_LEDGER_TEXT_BYTES = 4096,
    HT_THREAD_NAME_BYTES = 56,
    HT_IDS_PER_GROUP = 8, // Rows come in aligned groups, with one byte in the dirty map for each group.
    HT_ROWS_PER_GROUP = 6,
    HT_SMALL_SIZES = 257,
    HT_LARGE_BLOCK_TIERS = 20,
    HT_FIRST_TIER_LARGE_BLOCKS = 128,
    HT_MOST_TAGS = 2048,
    HT_SLOT_REMOTE = 0xffff,
};

// Bits of `notes`: what the report should tell the user.
enum ht_ledger_note {
    HT_NOTE_FULL = 1 << 0,
    HT_NOTE_OUT_OF_MEMORY = 1 << 1,    // Recording stopped.
    HT_NOTE_STUCK_LOCK = 1 << 2,       // Recording stopped.
    HT_NOTE_TOO_MANY_THREADS = 1 << 3, // Recording stopped.
    HT_NOTE_UNKNOWN_PYTHON = 1 << 4,
    HT_NOTE_OWN_MALLOC = 1 << 5,
    HT_NOTE_SANDBOXED = 1 << 6, // Time is no longer sampled.
    HT_NOTE_PASSES_ON = 1 << 7, // The programs that it starts are recorded too.
};

struct ht_ledger_text {
    uint32_t length;
    char bytes[];
};

struct ht_ledger_frame {
    uint32_t kind;     // enum ht_frame_kind
    uint32_t name;     // Text: the Python function, the marker's words, or a module's build id.
    uint32_t file;     // Text: the Python file or the module's path.
    uint32_t position; // The line, or the address of the call within the module.
};

struct ht_ledger_node {
    uint32_t parent; // Less than the node's own id.
    uint32_t frame;
};

union ht_row_key {
    struct {
        uint32_t node; // In a remote row, the row whose blocks it frees.
        uint16_t slot;
        uint8_t allocator;
        uint8_t size_class; // 0 for blocks that are all counted. Samples are split by size, which gives their variance.
    };
    uint64_t word;
};

// Only the thread that holds the slot writes a row. Other threads count their frees in the row's remote row, with
// atomic additions; its live tally is negative.
//
// A row's share of the peak is `saved` if `epoch` equals the header's `peak_bytes`, and `live` otherwise. So a new peak
// touches no row, and a writer that finds an old epoch first stores `saved`, then `epoch`, and only then changes
// `live`.
struct ht_ledger_row {
    union ht_row_key key;
    int64_t epoch;
    struct ht_tally live, saved, total;
};

// The temporary blocks have no room in the rows' own cache lines, and take that of the group's last two ids.
struct ht_row_group {
    _Alignas(64) struct ht_ledger_row rows[HT_ROWS_PER_GROUP];
    struct ht_tally temporary[HT_ROWS_PER_GROUP];
};

// All that the threads which used this record have allocated, by size.
struct ht_ledger_sizes {
    int64_t small_counts[HT_SMALL_SIZES]; // Unweighted blocks, for which this is cheaper than finding their bins.
    struct ht_tally bins[HT_SIZE_POWERS]; // All others.
    uint64_t next;                        // Another record, or 0.
};

// Where a large block, a mapping or one of Python's arenas lies, for finding out how much of it is resident.
struct ht_ledger_large_block {
    uint64_t address; // Taken first and given up last. A pool's block has HT_USER_ADDRESS_LIMIT added.
    uint64_t size;    // 0 unless the entry is whole.
    uint64_t row;     // 0 for an arena.
};

// Added to the address of a label: an entry among the large blocks for memory that is no heap, which is a shared
// mapping or a thread's stack. Its `row` is the node that mapped it or created the thread. A stack's label outlasts the
// thread, as the stack may, and the recorder ignores a label whose addresses have come to hold something else.
#define HT_LABEL_TAG ((uint64_t)1 << 62)

enum ht_inherited_kind { HT_INHERITED_BLOCK, HT_INHERITED_LABEL, HT_INHERITED_KIND_COUNT };

enum { HT_MOST_INHERITED = 32768 };

// A piece of its parent's memory that a forked child was born with.
struct ht_ledger_inherited {
    uint64_t address, size;
    uint64_t weight; // The bytes that it stands for, since only a sample of the smaller blocks is listed.
    uint32_t node;   // In the parent's ledger.
    uint32_t kind;   // enum ht_inherited_kind
};

// A process that is about to end asks for a last RSS scan, unless it is much as it was at the one before.
struct ht_ledger_rss_scan {
    uint32_t is_wanted;                 // A futex. The recorder clears it.
    int64_t resident_bytes, heap_bytes; // The recorder writes the three sizes.
    int64_t slack_bytes;                // A change that is not worth asking about.
};

// The last SIGTERM that a handler of the program's was called for.
struct ht_ledger_termination {
    int64_t time_ns; // By the coarse clock.
    int32_t sender;
};

struct ht_ledger_slot {
    uint32_t version; // Raised after each change of the name.
    uint32_t unused;
    char name[HT_THREAD_NAME_BYTES];
};

// What a row held when Python began to finalize.
struct ht_ledger_end_entry {
    uint64_t row;
    struct ht_tally live;
};

// A child whose ending this process learned by waiting for it.
struct ht_ledger_reaped {
    int32_t pid;
    int32_t wait_status;
    int64_t time_ns; // Stored last.
};

// How often work had begun under a tag, when a stack with that tag was last taken.
struct ht_ledger_tag {
    uint64_t entries;
    uint32_t node; // The tag's marker alone; 0 until a stack has had it.
};

enum ht_event_kind {
    HT_EVENT_ALLOCATE,
    HT_EVENT_FREE,    // Of a mapping, perhaps a part.
    HT_EVENT_RESTORE, // The block that was last freed here is live after all, since its reallocation failed.
    HT_EVENT_END,     // Python began to finalize. It has only a time.
    HT_EVENT_KIND_COUNT
};

struct ht_ledger_event {
    int64_t time_ns;
    uint64_t address, size;
    uint32_t row;  // The one that the block is counted in.
    uint16_t slot; // Of the thread that made the call.
    uint16_t kind;
};

// A ring, in the order in which the rows changed. The agent waits while it is full, for a second at most.
struct ht_ledger_events {
    uint64_t written;        // The agent raises it after it has stored the event.
    uint64_t has_overflowed; // The agent sets it when it gives up waiting, and then logs no more.
    char apart[48];
    uint64_t taken;     // The recorder raises it after it has copied the events.
    uint64_t is_closed; // The recorder sets it when it wants no more.
    struct ht_ledger_event ring[HT_LEDGER_EVENTS];
};

struct ht_ledger_header {
    uint64_t used_bytes; // The records end here.
    uint32_t notes;
    uint32_t end_entries, end_entry_count;
    uint32_t events; // The struct ht_ledger_events, if they are logged.
    uint32_t reaped_count;
    int32_t exit_status;
    int64_t exit_time_ns; // 0 unless the process called exit or _exit.
    int64_t stop_time_ns; // 0 unless the process has stopped recording, and goes on. The ledger is then final.
    uint64_t exit_resident_bytes, exit_peak_resident_bytes;
    int64_t exit_cpu_ns;
    uint64_t time_part_bytes;                         // At the end of the file; see time.h. 0 if time is not sampled.
    uint32_t may_have_earlier_blocks;                 // It was forked, or was running before it was recorded.
    uint32_t sizes;                                   // The newest struct ht_ledger_sizes.
    uint32_t cells;                                   // The newest struct ht_ledger_cell.
    uint32_t large_block_tiers[HT_LARGE_BLOCK_TIERS]; // Arrays of large blocks, each twice as long as the one before.
    uint32_t tag_count;                               // No later entry of `tags` is in use.
    uint32_t inherited, inherited_count;              // An array of struct ht_ledger_inherited.
    uint64_t parent_ledger_id;                        // Whose nodes that array has.
    struct ht_ledger_rss_scan scan;
    struct ht_ledger_termination termination;
    struct ht_ledger_snapshots snapshots;

    // The largest live total so far. It only grows, so it also numbers the peaks. Not first in the page: see HT_HOT.
    _Alignas(64) int64_t peak_bytes;
    int64_t peak_time_ns;

    _Alignas(64) struct ht_ledger_sizes spare_sizes; // Shared by the threads that a full ledger has no room for.
    uint32_t command_length;
    char command[HT_LEDGER_COMMAND_BYTES];            // Arguments, each ended by a zero byte.
    struct ht_ledger_reaped reaped[HT_LEDGER_REAPED]; // A ring.
    struct ht_ledger_slot slots[HT_LEDGER_SLOTS];     // Slot 0 is not used.
    struct ht_ledger_waits waits;
    struct ht_ledger_pools pools;
    struct ht_ledger_tag tags[HT_MOST_TAGS];
    _Alignas(64) uint8_t dirty[]; // Set by the agent after it changes a row; cleared by the recorder.
};

#define HT_ROW_GROUP_BYTES sizeof(struct ht_row_group)

_Static_assert(sizeof(struct ht_ledger_row) == 64, "a row is one cache line");
_Static_assert(HT_ROW_GROUP_BYTES == HT_IDS_PER_GROUP * sizeof(struct ht_ledger_row), "a row's id is its offset");

static inline struct ht_tally *ht_row_temporary(void *ledger, uint32_t row) {
    return &((struct ht_row_group *)ledger)[row / HT_IDS_PER_GROUP].temporary[row % HT_IDS_PER_GROUP];
}

// Beyond the user's cap, the file has room for the header and for the rows that each slot falls back on when the ledger
// is full. Untouched room costs no memory.
static inline uint64_t ht_ledger_file_bytes(uint64_t max_ledger_bytes) {
    return ht_round_up(max_ledger_bytes + max_ledger_bytes / 256 + 16 * HT_MIB, HT_MIB);
}

static inline uint64_t ht_ledger_records_offset(uint64_t file_bytes) {
    return ht_round_up(sizeof(struct ht_ledger_header) + file_bytes / HT_ROW_GROUP_BYTES, 4 * HT_KIB);
}
