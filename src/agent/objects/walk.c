#include "agent/objects/walk.h"

#include "ledger/graph.h"

void ht_walk_heap(const struct ht_walk_request *request) {
    const uint8_t end[] = {HT_GRAPH_END, HT_GRAPH_FIRST_NODE, 0, 0};
    request->write(request->context, end, sizeof end);
}
