// The graph of what holds what: a snapshot's clone writes it, and the recorder reads it. The format is private to one
// build of heaptide, and the recorder must treat every byte as possibly garbage.
//
// A node is a group of one or more objects or blocks of one type. The clone folds objects into one node only if they
// have the same referrers under the same labels, so the dominators of this graph are those of the heap. A list of a
// million rows with three attributes is five nodes. Each object is in one node, so the nodes' bytes add up to the heap.
//
// The graph is a stream of records. A record is its kind and then its fields, all of them LEB128 numbers. Texts, types
// and labels are numbered from 1 in the order of their records, come before their first use, and 0 names none. Nodes
// are numbered densely, but a node's record may come after its edges. The stream has no key or value.
#pragma once

#include "base/compiler.h"

enum ht_graph_record {
    HT_GRAPH_TEXT = 1, // length, and then that many bytes
    HT_GRAPH_TYPE,     // language, name, dtype, shape. The last three are texts: "numpy.ndarray", "int8", "(3, 4)".
    HT_GRAPH_LABEL,    // kind, name, function, file, position. The middle three are texts.
    HT_GRAPH_NODE,     // node, type, count, bytes. Records of one node add up, and the first one's type stands.
    HT_GRAPH_EDGE,     // from, to, label. An edge may repeat, and may lead from a node to itself.
    HT_GRAPH_SAMPLES,  // node, ledger row, bytes: what the node's blocks add to a row that has a stack. They add up.
    HT_GRAPH_END,      // node count, unseen bytes, flags. A graph without this record is incomplete.
    HT_GRAPH_RECORD_LIMIT
};

enum { HT_GRAPH_MOST_FIELDS = 5, HT_GRAPH_TEXT_BYTES = 1024 };

// 0 for a kind that does not exist.
static inline unsigned ht_graph_field_count(uint64_t record) {
    static const uint8_t counts[HT_GRAPH_RECORD_LIMIT] = {
        [HT_GRAPH_TEXT] = 1, [HT_GRAPH_TYPE] = 4,    [HT_GRAPH_LABEL] = 5, [HT_GRAPH_NODE] = 4,
        [HT_GRAPH_EDGE] = 3, [HT_GRAPH_SAMPLES] = 3, [HT_GRAPH_END] = 3,
    };
    return record < HT_GRAPH_RECORD_LIMIT ? counts[record] : 0;
}

// The three roots have no record and no bytes. No edge leads from what one root reaches to what another reaches, and
// every other node is reached from one of them.
enum ht_graph_root {
    HT_GRAPH_HELD,    // Its edges are modules, frames' locals, native globals and stacks.
    HT_GRAPH_GARBAGE, // Python objects that wait for the collector. Their cycles are cycles of this graph.
    HT_GRAPH_LOST,    // Blocks that nothing points to, and objects that live only by a leaked reference.
    HT_GRAPH_FIRST_NODE
};

enum ht_graph_language {
    HT_GRAPH_PYTHON, // The name has its module, except for builtins: "dict", "shop.Order".
    HT_GRAPH_NATIVE, // A block. The name is that of a C++ class where that is known, and else none.
};

// How an edge reads in a path. Label 0 adds nothing to the path. An edge to an object's own `__dict__` has it, and so
// have the edges to a closure's cell, into a context's tree, and from the garbage and lost roots.
enum ht_graph_label {
    // Edges of HT_GRAPH_HELD alone.
    HT_LABEL_MODULE = 1,    // name, file. To the module and to its dict, whose edges are attributes: `shop.CACHE`.
    HT_LABEL_THREAD,        // A thread's state: its context, and the exception that it handles.
    HT_LABEL_INTERPRETER,   // CPython's own tables and built-in types.
    HT_LABEL_NATIVE_GLOBAL, // file is the module's path, name its build id, position the address within the module.
    HT_LABEL_NATIVE_STACK,  // A native frame, or registers. The fields are as above, for the frame's code.
    HT_LABEL_UNKNOWN,       // An object's count of references says that native code holds it, and no more is known.

    // Edges of HT_GRAPH_HELD for a running frame, and else of a frame object, generator or coroutine.
    HT_LABEL_LOCAL, // name, function, file, and the line as position. No name: a value that is being computed.

    // `.name`, or without a name `.*`. With a file, the name may be data: it must not be recorded unless it is in that
    // source, or in the main script, which is given as the function.
    HT_LABEL_ATTRIBUTE,

    HT_LABEL_ITEM,             // `[*]`: an element, or a dict's value.
    HT_LABEL_KEY,              // A dict's key.
    HT_LABEL_CLOSURE,          // name: a function's free variable.
    HT_LABEL_DEFAULT,          // name: a parameter's default value.
    HT_LABEL_CACHE,            // From an lru_cache to its dict or its entries.
    HT_LABEL_THREAD_LOCAL,     // From a threading.local to each thread's dict, whose edges are attributes.
    HT_LABEL_CONTEXT_VARIABLE, // name: to a context variable's value.
    HT_LABEL_INTERNAL,         // A reference that tp_traverse reports, and that has no name.
    HT_LABEL_POINTER,          // A guess: a word in the source that points into the target.
    HT_LABEL_KIND_LIMIT
};

// In the position of a native global, with its offset among its module's thread-local variables.
#define HT_GRAPH_THREAD_LOCAL ((uint64_t)1 << 48)

enum ht_graph_flag {
    HT_GRAPH_HAS_PYTHON = 1 << 0,
    HT_GRAPH_KNOWS_BLOCKS = 1 << 1, // The agent knew every block, so what is not in the graph is not in the heap.
};
