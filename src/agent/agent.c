#include "agent/agent.h"

#include <sys/mman.h>
#include <unistd.h>

#include "agent/block_table.h"
#include "agent/hooks.h"
#include "agent/modules.h"
#include "agent/next.h"
#include "agent/pages.h"
#include "agent/python.h"
#include "agent/ranges.h"
#include "agent/row_memo.h"
#include "agent/rows.h"
#include "agent/shadow.h"
#include "agent/slots.h"
#include "agent/stack_table.h"
#include "agent/system.h"
#include "agent/walker.h"
#include "base/clock.h"

struct ht_agent ht_agent;
struct ht_settings ht_settings;
__thread struct ht_tls ht_tls __attribute__((tls_model("initial-exec")));

// What a forked child needs from its parent.
static struct {
    int32_t pid; // Of the last process that started the agent; 0 in a new program.
    uint64_t seed, forks;
} lineage;

// AddressSanitizer otherwise refuses to run a program in which it is not the first library.
HT_EXPORT const char *__asan_default_options(void) { // NOLINT(bugprone-reserved-identifier)
    return "verify_asan_link_order=0";
}

// Not getenv, which the program may replace with one that is not ready yet, as bash does.
static bool read_settings(void) {
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, HT_SETTINGS_VARIABLE "=", sizeof HT_SETTINGS_VARIABLE) == 0)
            return ht_settings_parse(&ht_settings, *entry + sizeof HT_SETTINGS_VARIABLE);
    return false;
}

static void choose_seed(bool forked) {
    if (!forked)
        lineage.seed = ht_settings.seed;
    else if (lineage.seed) // Workers that drew alike would all err the same way.
        lineage.seed = ht_hash_mix(lineage.seed + lineage.forks) | 1;
    ht_settings.seed = lineage.seed ? lineage.seed : ht_hash_mix((uint64_t)ht_now_ns()) + (uint64_t)ht_agent.pid;
}

static bool start_recording(void) {
    int32_t parent_pid = lineage.pid;
    bool forked = parent_pid != 0;
    lineage.pid = ht_agent.pid = (int32_t)ht_syscall(SYS_getpid);
    if ((!forked && !read_settings()) || (ht_settings.only_pid && ht_settings.only_pid != (uint64_t)ht_agent.pid))
        return false;
    choose_seed(forked);
    ht_pages_start();
    if (!ht_ledger_open(forked, forked ? parent_pid : (int32_t)ht_syscall(SYS_getppid)))
        return false;
    ht_peak_start();
    ht_block_table_start();
    ht_ranges_start();
    ht_walkers_start();
    if (!ht_stack_table_start() || !ht_rows_start() || !ht_row_memo_start() || !ht_slots_start() ||
        !ht_modules_start() || (ht_settings.level == HT_LEVEL_EXACT && !ht_shadow_start()) || !ht_threads_start())
        return false;
    if (ht_next.is_bypassed)
        ht_ledger_note(HT_NOTE_OWN_MALLOC);
    if (forked)
        ht_python_after_fork();
    else
        ht_hook_allocator_extensions();
    ht_agent.has_shadow = ht_settings.level == HT_LEVEL_EXACT;
    return true;
}

HT_COLD bool ht_agent_start(void) {
    ht_next_require();
    // The loader allocates before there is an environment to read.
    int level = HT_UNSTARTED;
    if (ht_tls.busy || (!environ && !lineage.pid) || ht_load(ht_agent.level) != HT_UNSTARTED ||
        !ht_compare_exchange(ht_agent.level, &level, HT_STARTING))
        return ht_acquire(ht_agent.level) > HT_UNSTARTED;
    ht_tls = (struct ht_tls){0};
    ht_set_busy(true);
    int started = start_recording() ? (int)ht_settings.level : HT_DORMANT;
    level = HT_STARTING;
    bool records = ht_compare_exchange(ht_agent.level, &level, started) && started != HT_DORMANT;
    ht_leave();
    return records;
}

void ht_agent_abandon(enum ht_ledger_note reason) {
    ht_ledger_note(reason);
    ht_release(ht_agent.level, HT_DORMANT);
    ht_store(ht_agent.has_shadow, false);
}

static void before_fork(void) {
    ht_add(lineage.forks, 1);
}

// The child would start at its first sample anyway. Starting now names children that allocate little.
static void in_forked_child(void) {
    bool was_not_wiped = ht_agent.pid && ht_agent.pid != ht_syscall(SYS_getpid);
    if (was_not_wiped)
        ht_syscall(SYS_madvise, &ht_agent, sizeof ht_agent, MADV_DONTNEED);
    ht_agent_start();
}

// What cannot be done from inside a hook, where libc may hold its locks.
__attribute__((constructor)) static void on_load(void) {
    if (!ht_agent_start())
        return;
    ht_set_busy(true);
    pthread_atfork(before_fork, NULL, in_forked_child);
    ht_hook_exit();
    ht_python_look_for_interpreter();
    ht_leave();
}
