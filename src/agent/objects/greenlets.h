// Finds the frames of a greenlet that has been switched out, which no thread has and its tp_traverse does not report.
// greenlet's C++ objects are in no header, so their fields are recognised by what they point to.
#pragma once

#include "agent/objects/frames.h"

// The object of its innermost frame, or NULL if it is not suspended. On 3.10 that leads to the others.
const void *ht_greenlet_top_frame(const void *greenlet);

// From 3.11, for a greenlet that is suspended.
void ht_each_greenlet_frame(const void *greenlet, void visit(const void *frame));
