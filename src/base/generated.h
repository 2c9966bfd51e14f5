// The words that stand in captures for code that was generated at run time.
#pragma once

#define HT_GENERATED_MODULE "[generated code]" // The module of such a frame, if it has a name.
#define HT_UNKNOWN_CODE "[unknown code]"       // The marker for one that has none.
#define HT_PYTHON_JIT "[Python's JIT]"         // The marker under a Python frame whose line the JIT has not kept.
