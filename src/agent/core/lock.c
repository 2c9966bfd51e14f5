#include "agent/core/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <time.h>

#include "agent/core/state.h"
#include "agent/core/system.h"

enum { UNLOCKED, LOCKED, WAITED_FOR, SPINS = 200, NAPS = 500, NAP_NS = 10000000 };

static HT_COLD bool wait_for(uint32_t *lock) {
    for (unsigned spin = 0; spin < SPINS; spin++) {
        uint32_t expected = UNLOCKED;
        if (ht_load(*lock) == UNLOCKED && ht_compare_exchange(*lock, &expected, LOCKED))
            return true;
    }
    // Naps are counted rather than timed, since the whole process may have been stopped meanwhile.
    for (unsigned naps = 0; ht_exchange(*lock, WAITED_FOR) != UNLOCKED;) {
        struct timespec nap = {.tv_nsec = NAP_NS};
        naps += ht_syscall(SYS_futex, lock, FUTEX_WAIT_PRIVATE, WAITED_FOR, &nap) == -ETIMEDOUT;
        if (naps == NAPS)
            ht_agent_abandon(HT_NOTE_STUCK_LOCK);
        if (ht_load(ht_agent.is_abandoned))
            return false;
    }
    return true;
}

#define SIGNAL_BIT(number) ((uint64_t)1 << ((number) - 1))

static bool holds_back_signals;

static __thread volatile struct {
    unsigned count;
    uint64_t held_back_signals; // What the outermost lock has blocked.
} held __attribute__((tls_model("initial-exec")));

void ht_locks_hold_back_signals(void) {
    if (!ht_load(holds_back_signals))
        ht_store(holds_back_signals, true);
}

// Returns the signals that were not blocked already. A fault's signal kills if it is blocked, and 32 and 33 are
// glibc's.
static HT_NOINLINE uint64_t block_signals(void) {
    const uint64_t signals = ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |
                               SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(32) | SIGNAL_BIT(33));
    uint64_t old = signals;
    ht_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &signals, &old, sizeof signals);
    return signals & ~old;
}

// The timers' lock is taken in a signal handler, on threads that may have no thread-local storage.
static bool is_counted(const uint32_t *lock) {
    return lock != &ht_agent.timers_lock;
}

static void begin_holding(const uint32_t *lock) {
    if (!is_counted(lock))
        return;
    uint64_t signals = ht_unlikely(ht_load(holds_back_signals)) && !held.count ? block_signals() : 0;
    if (++held.count == 1)
        held.held_back_signals = signals;
}

static void end_holding(const uint32_t *lock) {
    if (!is_counted(lock))
        return;
    HT_ASSERT(held.count);
    uint64_t signals = held.held_back_signals;
    if (!--held.count && ht_unlikely(signals))
        ht_syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &signals, NULL, sizeof signals);
}

bool ht_holds_locks(void) {
    return held.count;
}

static bool take(uint32_t *lock, bool waits) {
    begin_holding(lock);
    uint32_t expected = UNLOCKED;
    if (ht_compare_exchange(*lock, &expected, LOCKED) || (waits && wait_for(lock)))
        return true;
    end_holding(lock);
    return false;
}

bool ht_try_lock_at(uint32_t *lock) {
    return take(lock, false);
}

bool ht_lock_at(uint32_t *lock) {
    return take(lock, true);
}

void ht_unlock_at(uint32_t *lock) {
    HT_ASSERT(ht_load(*lock) != UNLOCKED);
    if (ht_exchange(*lock, UNLOCKED) == WAITED_FOR)
        ht_syscall(SYS_futex, lock, FUTEX_WAKE_PRIVATE, 1);
    end_holding(lock);
}

bool ht_lock(void) {
    if (!ht_lock_at(&ht_agent.lock))
        return false;
    if (ht_likely(!ht_agent.has_given_back))
        return true;
    ht_unlock();
    return false;
}

void ht_unlock(void) {
    ht_unlock_at(&ht_agent.lock);
}
