// Follows references between Python's objects, and folds the objects into the graph's nodes.
//
// An object with one reference is dominated by its referrer, so it joins the node for that referrer's node, label and
// type. So does an object whose few references all turn out to come from large groups, such as the rows of a list that
// a dict also indexes. Any other object is a node of its own.
#pragma once

#include "agent/objects/marks.h"
#include "agent/objects/types.h"

HT_INLINE struct ht_marks ht_marks_of(const void *object) {
    return ht_marks_at(ht_start_of(object, ht_type_of(object)));
}

HT_INLINE bool ht_is_reached(const void *object) {
    return ht_has_mark(ht_marks_of(object), HT_MARK_REACHED);
}

// Adds an edge from a node to an object, which may be NULL. What the object holds is followed by ht_fold_follow.
void ht_fold_hold(uint32_t from, const void *object, struct ht_reference reference);

// Until all that the held objects reach is in the graph.
void ht_fold_follow(void);

// The objects that are held from now on may be half made (half_made.h).
void ht_fold_end_sure_references(void);

// Whether it is reading the references of an object that another has led to.
bool ht_fold_is_nested(void);

// A reached object with words that neither tp_traverse nor a member describes, and that look like pointers.
struct ht_opaque {
    const void *object;
    uint32_t node, type; // The graph's.
};

// Gives each of them once. Returns false when there are no more for now.
bool ht_fold_take_opaque(struct ht_opaque *opaque);
