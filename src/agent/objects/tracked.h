// Finds the objects that CPython's collector tracks, in every interpreter.
#pragma once

void ht_each_tracked_object(void visit(const void *object));
