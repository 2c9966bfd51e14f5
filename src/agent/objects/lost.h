// The blocks that no root has reached.
#pragma once

// Holds those that are not lost after all: the mappings, which a program may know only by their guard pages or by
// offsets; the objects that never die; and what Python's objects point to unknown to the walk, such as a module's state
// or a class's name.
void ht_hold_overlooked(void);

// Gives HT_GRAPH_LOST all that is left.
void ht_hold_lost(void);
