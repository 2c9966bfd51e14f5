// Finds the CPython interpreter in this process, hooks it, and notices its finalization.
#pragma once

#include "base/compiler.h"

// Among the objects that are loaded now. Needs the tables.
void ht_interpreter_find(void);

// Keeps an interpreter that is a library loaded, since we hold pointers into it.
void ht_interpreter_pin(void);

// Makes the interpreter's tables again in a forked child.
bool ht_interpreter_start(void);
