// What the commands that read a capture share: the FILE operand and the select options.
#pragma once

#include "cli/arguments.h"
#include "profile/query.h"

// A zeroed one is closed. It must not move while it is open.
struct ht_input {
    struct ht_capture capture;
    bool has_capture;
    struct ht_query query;
    char *path;
};

// Without a FILE, takes the newest capture in the current folder and says so. Close it even after a failure.
bool ht_input_open(struct ht_input *input, const struct ht_arguments *arguments, struct ht_error *error);
void ht_input_close(struct ht_input *input);

#define HT_AUTO_INPUT __attribute__((cleanup(ht_input_close)))

// The rest of ht_input_open, for an input that has its capture and what ht_read_query gives.
bool ht_input_select(struct ht_input *input, const struct ht_arguments *arguments, struct ht_error *error);

// If not, the command picks the view that suits the capture.
static inline bool ht_has_chosen_view(const struct ht_arguments *arguments) {
    return ht_argument(arguments, HT_SET_VIEW) || ht_argument(arguments, HT_SET_AT);
}

// The select options and --top, without a capture. The query borrows from the arguments.
bool ht_read_query(const struct ht_arguments *arguments, struct ht_query *query, struct ht_error *error);

// Says which it is. The caller frees it. NULL on failure.
char *ht_newest_capture(struct ht_error *error);

// The one FILE operand, or without any the newest capture. The caller frees it. NULL on failure.
char *ht_capture_operand(const struct ht_arguments *arguments, struct ht_error *error);
