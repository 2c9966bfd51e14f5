// A recording that `heaptide attach` started. The program never asked for it, so it must not outlast its recorder.
// A recorder that is killed cannot say so, and neither does one tell the children that were forked meanwhile.
#pragma once

#include "agent/core/state.h"

// The recorder's socket, while an attached recording is on; otherwise 0. Changed under the session's lock.
extern HT_HIDDEN uint64_t ht_attached_socket_id;

// False unless an attached recording is on. A signal handler may call it.
bool ht_attachment_has_lost_recorder(void);

void ht_attachment_check_recorder(void);

// Makes the hooks dormant if the recorder has gone. From inside the gate; a signal handler may call it.
HT_INLINE void ht_attachment_watch(void) {
    if (ht_unlikely(ht_load(ht_attached_socket_id)))
        ht_attachment_check_recorder();
}

// Whether `heaptide attach` has interrupted the calling thread, which may then be halfway through anything of Python's.
bool ht_thread_is_injected(void);
