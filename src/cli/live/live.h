// Recording with the live view beside it. The view is in another process and follows the capture's file, so nothing
// that it does can hold the recorder up.
#pragma once

#include "cli/arguments.h"
#include "recorder/attach/attach.h"
#include "top/top.h"

#define HT_LIVE_WITHOUT_TERMINAL "--live needs a terminal, and there is none; leave it out, and use heaptide top FILE"

// Gives the recording a file that can be followed: a temporary one if the capture is not wanted, or goes to /dev/null.
// `*scratch` is then its path, and otherwise NULL.
bool ht_live_output(struct ht_destination_options *output, bool is_wanted, char **scratch, struct ht_error *error);

// Removes the temporary file, if there is one, and its mention in `result`, which may be NULL.
void ht_live_remove_scratch(char *scratch, struct ht_run_result *result);

// Fails with advice if standard output is no terminal, or none that will do.
bool ht_live_take_terminal(struct ht_tty *tty, struct ht_canvas *canvas, bool looks_further, struct ht_error *error);

// Attaches, shows the view until the user quits, and then detaches and shows the result, as a command's `perform`.
// `shown` is NULL for `attach --live`. With it, no capture is kept, and the view stays after the recording has ended.
bool ht_attach_live(const struct ht_arguments *arguments, struct ht_attach_request request,
                    const struct ht_top_options *shown, struct ht_error *error);
