// Has the recorder look at resident memory one last time, while the process still has it.
#pragma once

#include "base/compiler.h"

// Inside the gate. It waits only if memory has changed much since the recorder last looked, and then briefly.
// `resident_bytes` is 0 if the caller does not know it.
void ht_rss_scan_ask(int64_t resident_bytes);
