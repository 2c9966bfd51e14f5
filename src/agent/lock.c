#include "agent/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <time.h>

#include "agent/agent.h"
#include "agent/system.h"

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

static __thread volatile unsigned held_count __attribute__((tls_model("initial-exec")));

// The timers' lock is taken in a signal handler, on threads that may have no thread-local storage.
static bool is_counted(const uint32_t *lock) {
    return lock != &ht_agent.timers_lock;
}

static void begin_holding(const uint32_t *lock) {
    if (is_counted(lock))
        held_count++;
}

static void end_holding(const uint32_t *lock) {
    if (is_counted(lock))
        held_count--;
}

bool ht_holds_locks(void) {
    return held_count;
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
