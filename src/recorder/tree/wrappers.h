// A wrapper such as `sh -c`, `make`, `uv run` or PyInstaller's loader outlives the program that it runs. The run's end
// would then be the wrapper's alone, and a leak in the program would be no part of it.
#pragma once

#include "capture/writer.h"

// After the last tick. If the first process is a wrapper, this sets `counts_at_end` in the images of its programs.
void ht_mark_wrapped_programs(struct ht_capture *capture, struct ht_writer *writer);
