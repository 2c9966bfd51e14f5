// Keeps a capture whose file was moved, removed or replaced while it was being written.
#pragma once

#include "capture/writer.h"
#include "recorder/destination.h"

// For the end of a recording. If the destination's path no longer leads to the writer's file, this finds that file or
// saves the capture anew, and updates the destination's `path`, `notice` and `is_rescued`. `is_written` tells whether
// the writer's last write succeeded. Returns whether the capture is now saved.
bool ht_rescue_capture(struct ht_destination *output, struct ht_writer *writer, bool is_written,
                       struct ht_error *error);
