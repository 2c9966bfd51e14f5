#include "agent/objects/walk.h"

#include "agent/objects/address_space.h"
#include "agent/objects/python_heap.h"

void ht_walk_heap(const struct ht_walk_request *request) {
    ht_address_space_read();
    ht_graph_start(request);
    ht_marks_start();

    bool has_python = ht_python_walk_roots(request);
    ht_python_follow(NULL);
    ht_python_hold_temporaries();
    ht_python_follow(NULL);
    ht_python_hold_unexplained(HT_GRAPH_HELD);
    ht_python_follow(NULL);

    ht_graph_seal();
    ht_python_hold_garbage();
    ht_python_follow(NULL);

    ht_graph_end(0, has_python ? HT_GRAPH_HAS_PYTHON : 0);
}
