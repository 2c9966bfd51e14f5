// How `heaptide attach` makes requests of an agent, by calls that it injects into a thread of the target.
// Both sides are of one build: heaptide checks that before it reads any of this.
#pragma once

#include <signal.h>

#include "ledger/handshake.h"

// glibc lets no program block this signal, its own for cancelling threads. An injected call has it blocked.
#define HT_INJECTED_CALL_SIGNAL __SIGRTMIN

enum ht_attach_action {
    HT_ATTACH_START,
    HT_ATTACH_STOP,
    HT_ATTACH_SNAPSHOT_SOON,    // At Python's next instruction; at once without Python.
    HT_ATTACH_SNAPSHOT_AT_LAST, // Now, unless that one has been taken.
    HT_ATTACH_REAP_CLONES,
};

struct ht_agent_request {
    uint64_t action;             // enum ht_attach_action
    struct ht_settings settings; // To stop, those that the recording was started with.
    uint64_t cause, id;          // For a snapshot's header.

    // The tracer fills these in.
    uint64_t interrupted_stack; // Where the thread's registers are, below the rest of its stack.
    uint64_t was_waiting;       // In a system call.
};

enum ht_attach_outcome {
    HT_ATTACH_DONE,
    HT_ATTACH_NOT_NOW, // The thread was inside the agent, or another is starting or stopping.
    HT_ATTACH_ALREADY_RECORDING,
    HT_ATTACH_ABANDONED,
    HT_ATTACH_NO_TABLES,
    HT_ATTACH_NO_CLONE, // With the refusal added: see snapshot.h.
};

// What the agent exports under the name below. The pointers let heaptide refuse without touching the process.
struct ht_attach_entry {
    enum ht_attach_outcome (*handle)(const struct ht_agent_request *request);
    const bool *is_recording;
    const uint64_t *attached_socket_id; // Not 0 if the recording is that of a `heaptide attach`, which may have died.
};

#define HT_ATTACH_ENTRY "heaptide_attach_entry"
