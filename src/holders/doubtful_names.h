// Checks the names of globals and class attributes that the clone could not tell from data (see HT_LABEL_ATTRIBUTE).
// Only the few holders that a capture keeps are checked, which the clone cannot know.
#pragma once

#include "base/compiler.h"

// Whether the module's source or the main script has the name as a word outside quotes.
// `root` is as in symbols/regular_file.h.
bool ht_is_name_in_source(const char *name, const char *module_file, const char *main_file, int root);
