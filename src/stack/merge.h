// Puts a thread's Python and native frames in call order, root first, for blocks, CPU samples and waits alike.
// Each run of Python frames takes the place of the native frame of the evaluator that runs it.
#pragma once

#include "stack/python_frames.h"

// After ht_merge_next, `python_left` or `native_left` is the index of the frame, with the innermost at 0.
struct ht_merge {
    const struct ht_python_call *python; // Innermost first, with anchors.
    size_t python_left, native_left;
    bool is_in_run, is_past_root;
};

enum ht_merged { HT_MERGED_END, HT_MERGED_PYTHON, HT_MERGED_NATIVE, HT_MERGED_EVALUATOR };

// `sp` is the stack pointer of the outermost native frame that is left, or 0 if none is. An evaluator comes after its
// run, and is not to be shown. The root is never one: it also gets the Python frames that have no anchor.
HT_INLINE enum ht_merged ht_merge_next(struct ht_merge *merge, uintptr_t sp) {
    if (merge->python_left && merge->python[merge->python_left - 1].anchor >= sp) {
        merge->python_left--;
        merge->is_in_run = true;
        return HT_MERGED_PYTHON;
    }
    if (!merge->native_left)
        return HT_MERGED_END;
    bool is_evaluator = merge->is_in_run && merge->is_past_root;
    merge->native_left--;
    merge->is_in_run = false;
    merge->is_past_root = true;
    return is_evaluator ? HT_MERGED_EVALUATOR : HT_MERGED_NATIVE;
}
