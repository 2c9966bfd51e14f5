// Presents stacks of this process's agent as a capture, so that they are grouped and named as a file's are.
// Names are kept from one use to the next, because reading a module's debug information is slow.
//
// Threads: one at a time, which includes the queries of its capture.
// Fork:    the child needs a new one, since its agent numbers stacks afresh.
#pragma once

#include "reader/reader.h"

struct ht_own_stacks;

// NOLINTBEGIN(readability-redundant-parentheses): __typeof__ needs them.
typedef __typeof__(heaptide_stack_frames) ht_stack_frames_function;
typedef __typeof__(heaptide_wrap_alloc) ht_wrap_alloc_function;
// NOLINTEND(readability-redundant-parentheses)

// The agent's functions are passed in, as its library may have been loaded privately. The result lasts as long as
// the process. Python files whose paths start with `hidden_prefix` are heaptide's own.
HEAPTIDE_API struct ht_own_stacks *heaptide_reader_own_stacks(ht_stack_frames_function *stack_frames,
                                                              ht_wrap_alloc_function *wrap_alloc,
                                                              const char *hidden_prefix);

// Returns a capture whose end view has `stacks`, less those that pass through a hidden file. If `labelled`, none is
// left out, and each ends with a marker such as #17 that gives its id. The capture is valid until the next call.
HEAPTIDE_API const struct ht_capture *
heaptide_reader_present(struct ht_own_stacks *own, const struct heaptide_stack *stacks, size_t count, bool labelled);
