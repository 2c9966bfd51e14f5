// The agent's locks. Only a guarded thread takes one, so never recursively.
//
// A holder can be frozen for good, as when a collector stops the world and then calls mmap. After waiting for five
// seconds, a thread therefore abandons recording and returns false.
#pragma once

#include "base/compiler.h"

// "The lock": for everything that is added rarely. It is refused once the agent has given its memory back.
__attribute__((warn_unused_result)) bool ht_lock(void);
void ht_unlock(void);

// The other locks, which state.h lists.
__attribute__((warn_unused_result)) bool ht_lock_at(uint32_t *lock);
__attribute__((warn_unused_result)) bool ht_try_lock_at(uint32_t *lock); // Never waits.
void ht_unlock_at(uint32_t *lock);

// From now on, signals wait while a thread holds a lock, so that no handler can jump away from one. That costs two
// system calls, so it is only for a program that may jump out of handlers.
void ht_locks_hold_back_signals(void);

// Whether the calling thread holds or waits for a lock. The timers' lock does not count.
bool ht_holds_locks(void);
