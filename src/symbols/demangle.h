// Turns a linker's symbol into the name of the function in its source.
#pragma once

#include "base/bytes.h"

// Appends the name, with no zero after it. C++ and Rust names lose their parameters and hashes, and all lose their
// version and the suffixes that compilers give to the parts and copies of a function. Very long names are cut.
void ht_put_demangled(ht_buffer *text, const char *symbol);
