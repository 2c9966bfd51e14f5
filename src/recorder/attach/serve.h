// The recorder that the library starts for a process that is already running. See ledger/handshake.h.
#pragma once

#include "recorder/session.h"

// Records `pid` until it asks to stop or dies, or a signal asks us to end. With `is_to_fd` the capture goes to
// HT_SERVE_OUTPUT_FD. Returns false only if recording never began; the reply is then still to be sent.
bool ht_serve(int pid, bool is_to_fd, const struct ht_record_options *options, struct ht_error *error);
