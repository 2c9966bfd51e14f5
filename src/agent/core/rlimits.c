#include "agent/core/rlimits.h"

#include <sys/resource.h>

#include "agent/core/clock.h"
#include "agent/core/state.h"

#define UNLIMITED ((int64_t)1 << 60)

// What a thread may take before it checks the room again. Zeros force a check.
static __thread struct {
    int64_t bytes, tick_ns;
    int calls;
} allowance __attribute__((tls_model("initial-exec")));

static bool was_limited; // Relaxed: it only steers how soon the next check comes.

// Under whichever limit is nearer.
struct room {
    int64_t limit_bytes, left_bytes;
};

static int64_t limit_on(int resource) {
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    if (!ht_load(ht_is_sandboxed))
        ht_syscall(SYS_prlimit64, 0, resource, NULL, &limit);
    return (int64_t)ht_min(limit.rlim_cur, (uint64_t)UNLIMITED);
}

uint64_t ht_rlimits_address_space(void) {
    return (uint64_t)limit_on(RLIMIT_AS);
}

// Without /proc, all of the limit seems to be left.
static struct room measure_room(void) {
    enum { SIZE_FIELD = 0, DATA_FIELD = 5 };
    int64_t space_limit = limit_on(RLIMIT_AS), data_limit = limit_on(RLIMIT_DATA);
    bool is_limited = ht_min(space_limit, data_limit) < UNLIMITED;
    ht_store(was_limited, is_limited);
    if (!is_limited)
        return (struct room){UNLIMITED, UNLIMITED};
    char text[160];
    ht_read_small_file("/proc/thread-self/statm", text, sizeof text);
    int64_t used_bytes[DATA_FIELD + 1];
    const char *next = text;
    for (size_t i = 0; i < HT_COUNT(used_bytes); i++) {
        used_bytes[i] = (int64_t)(ht_scan_number(&next, 10) * ht_page_size());
        next += *next == ' ';
    }
    struct room space = {space_limit, space_limit - used_bytes[SIZE_FIELD]};
    struct room data = {data_limit, data_limit - used_bytes[DATA_FIELD]};
    return space.left_bytes < data.left_bytes ? space : data;
}

// Enough for an allocator to grow by its usual step, and for what threads take between two checks.
static int64_t margin_bytes(struct room room) {
    return (int64_t)(4 * HT_MIB) + ht_min(room.limit_bytes / 256, (int64_t)(60 * HT_MIB));
}

static int64_t spare_bytes(void) {
    struct room room = measure_room();
    return room.left_bytes - margin_bytes(room);
}

static HT_NOINLINE void check(void) {
    // A small block may take many times the bytes that were asked for.
    enum { MOST_WASTE = 32 };
    int64_t spare = spare_bytes();
    allowance.bytes = spare / MOST_WASTE;
    allowance.tick_ns = ht_coarse_now_ns();
    if (spare < 0) {
        ht_agent_abandon(HT_NOTE_OUT_OF_MEMORY);
        ht_tls.countdown = 0;
    }
}

// The limits may be lowered, and room may go to what no hook sees, so the allowance also ends with the kernel's tick.
void ht_rlimits_watch(size_t bytes) {
    enum { CALLS_BETWEEN_CLOCKS = 8 };
    allowance.bytes -= (int64_t)ht_min(bytes, HT_USER_ADDRESS_LIMIT);
    bool is_due = allowance.bytes < 0;
    if (--allowance.calls < 0) {
        allowance.calls = CALLS_BETWEEN_CLOCKS;
        is_due |= allowance.tick_ns != ht_coarse_now_ns();
    }
    if (is_due)
        check();
}

void ht_rlimits_check(void) {
    if (ht_load(was_limited) && ht_load(ht_agent.gate) == HT_GATE_OPEN) {
        check();
        ht_rlimits_give_back_if_due();
    }
}

bool ht_rlimits_allow(size_t bytes) {
    return spare_bytes() >= (int64_t)bytes;
}

void ht_rlimits_give_back_if_due(void) {
    if (ht_unlikely(ht_load(ht_agent.is_short_of_memory)))
        ht_upcall_give_back(0);
}

HT_COLD bool ht_rlimits_make_room(size_t size, bool is_resize) {
    // Another thread may have made the room just after the request failed.
    if (ht_load(ht_agent.has_given_back))
        return size;
    struct room room = measure_room();
    if (!size || room.limit_bytes == UNLIMITED || size > (uint64_t)room.limit_bytes)
        return false;
    // An allocator may need up to twice the size, to align it.
    bool is_for_lack_of_room = room.left_bytes < 2 * (int64_t)size + margin_bytes(room);
    return is_for_lack_of_room && ht_upcall_give_back(is_resize ? 0 : (int64_t)size - room.left_bytes);
}
