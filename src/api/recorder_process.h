// This process's dealings with a recorder. One that it starts itself is the `heaptide` command, as an orphan that the
// program's wait() never sees. All of this needs the session's lock.
#pragma once

#include "api/api.h"

// Makes `settings` name the new recorder. With NULL `options` the recorder reads the HEAPTIDE_* variables, and all the
// settings come from it.
enum heaptide_code ht_recorder_process_start(const struct heaptide_options *options, struct ht_settings *settings,
                                             struct heaptide_error *error);

// Waits until the recorder has written the capture; or after HT_REQUEST_CANCEL, for a recording that could not begin,
// until it has removed the file. Only HT_REQUEST_FLUSH may go to a recorder that was not started here.
enum heaptide_code ht_recorder_process_ask(const struct ht_settings *settings, enum ht_request request,
                                           struct heaptide_error *error);

// Starts a recorder apart from that of any recording, calls `use`, and waits for the capture. This one needs no lock.
enum heaptide_code ht_recorder_process_with(const struct heaptide_options *options, struct ht_settings *settings,
                                            enum heaptide_code use(const struct ht_settings *, struct heaptide_error *),
                                            struct heaptide_error *error);
