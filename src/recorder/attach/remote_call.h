// Calls functions of another process, on a thread of it that has stopped at a safe point.
//
// One write of the registers sends the thread into a stub, which lies in spare bytes after a library's code. The stub
// saves the rest of the thread's state, blocks signals, moves to a stack of its own, and stops for each request. When
// it finds none it undoes all that. So it needs nothing from the tracer, which may die at any moment.
#pragma once

#include "recorder/attach/runtime.h"
#include "recorder/attach/stop.h"

struct ht_remote_call {
    struct ht_stop *stop;
    int memory;
    uintptr_t stub, frame, box;
};

enum ht_entry {
    HT_ENTRY_MADE,
    HT_ENTRY_PUT_OFF,   // A signal came first, or its stack had no room. It is stopped, and can be released.
    HT_ENTRY_NO_MEMORY, // As if put off, since the process could not map the stub's stack.
    HT_ENTRY_ENDED,
};

enum ht_entry ht_remote_call_begin(struct ht_remote_call *call, struct ht_stop *stop, const struct ht_runtime *runtime);

// Copies bytes into the process, over those of the last copy. Returns their address there, or 0.
uintptr_t ht_remote_call_copy_in(const struct ht_remote_call *call, const void *bytes, size_t length);

// The result is 0 too if the thread has ended. A result that is a descriptor is closed by ht_remote_call_end.
uint64_t ht_remote_call_run(const struct ht_remote_call *call, uintptr_t function, uint64_t first, uint64_t second);
int ht_remote_call_run_for_descriptor(const struct ht_remote_call *call, uintptr_t function, uint64_t first,
                                      uint64_t second);

// Call it after loading the agent, and before calling that.
void ht_remote_call_note_agent(const struct ht_remote_call *call);

// Leaves the thread stopped, ready to be released. Returns false if it has ended.
bool ht_remote_call_end(const struct ht_remote_call *call);
