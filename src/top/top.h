// The live view: follows a capture on the full screen until the user quits.
#pragma once

#include "profile/query.h"
#include "top/backlog.h"
#include "top/canvas.h"

// One byte each, over a socket. The view answers each with a byte once it is done, and closes when the socket does.
enum ht_top_request { HT_TOP_BEGIN = 1, HT_TOP_SUSPEND, HT_TOP_RESUME, HT_TOP_END };

// Under `run --live` the terminal's signals are meant for the program, and the view takes requests instead.
struct ht_top_program {
    int requests_fd;
    int input_fd; // Where the program's input goes, or -1.
    struct ht_backlog *backlog;
};

struct ht_top_options {
    const char *path;
    struct ht_query query;                // Without a capture.
    bool has_chosen_view;                 // Otherwise it is what is live, or in a capture that has ended, the peak.
    bool closes_at_end;                   // Of the capture.
    const struct ht_top_program *program; // NULL if there is none.
};

// The canvas is ready but not shown, and is hidden again afterwards. It blocks every signal meanwhile, and sets
// `*ending_signal` to the one that ended it, if any did.
bool ht_top_show(struct ht_canvas *canvas, const struct ht_top_options *options, int *ending_signal,
                 struct ht_error *error);
