// Writes the records of ledger/graph.h. Equal texts, types and labels get one number.
#pragma once

#include "agent/objects/walk.h"
#include "ledger/graph.h"

void ht_graph_start(const struct ht_walk_request *request);
void ht_graph_end(uint64_t unseen_bytes, uint32_t flags);

// 0 for an empty text. A long one is cut.
uint32_t ht_graph_text(const char *bytes, size_t length);

uint32_t ht_graph_type(enum ht_graph_language language, uint32_t name, uint32_t dtype, uint32_t shape);

struct ht_label {
    enum ht_graph_label kind;
    uint32_t name, function, file;
    uint64_t position;
};

uint32_t ht_graph_label(struct ht_label label);

// Nodes are numbered in order, so a node is older than a step of the walk if it is below the count at that step's
// start.
uint32_t ht_graph_new_node(void);
uint32_t ht_graph_node_count(void);

void ht_graph_add(uint32_t node, uint32_t type, uint64_t count, uint64_t bytes);
void ht_graph_edge(uint32_t from, uint32_t to, uint32_t label);

// Drops all further edges to the nodes that exist now. Call it before turning to another root.
void ht_graph_seal(void);

// The size of the block that starts here, or `estimate` if the agent knows none. A sampled block is joined to the node.
uint64_t ht_graph_join_block(uint32_t node, uintptr_t start, uint64_t estimate);

// For each object or block, so that a long walk shows its progress.
void ht_graph_note_progress(void);
