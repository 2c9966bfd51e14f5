// Starts a recorder for this process: the `heaptide` command, as an orphan that the program's wait() never sees.
#pragma once

#include "api/api.h"

// With NULL `options` the recorder takes them from the HEAPTIDE_* variables. Otherwise it is told those
// in `settings` that a capture records. Either way `settings` is replaced by the ones that it sends back.
enum heaptide_code ht_recorder_process_start(const struct heaptide_options *options, struct ht_settings *settings,
                                             struct heaptide_error *error);

// Once the recorder has answered a request to stop, or has gone.
void ht_recorder_process_reap(void);
