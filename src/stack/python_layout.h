// Where each CPython version keeps what the frame walker reads, as byte offsets.
// tests/programs/python_layout_check.c compares every number with that version's own headers.
#pragma once

#include "base/compiler.h"

struct ht_python_layout {
    uint8_t minor;
    bool free_threaded;
    uint16_t object_header; // sizeof(PyObject). The fields of types, bytes and strings follow it in a fixed order.

    // From 3.13 the runtime's own table of debug offsets is at the start, and this is the entry that locates the flag.
    uint16_t runtime_finalizing;

    // The way to every thread's state. Since patch releases move these fields, from 3.13 they too are such entries.
    uint16_t runtime_interpreters, interpreter_next, interpreter_threads, thread_handle;

    uint16_t thread_frame;    // 0 where the top frame hangs from the C frame.
    uint16_t thread_cframe;   // 0 where there are no C frames.
    uint16_t cframe_frame;    // The top frame, if thread_frame is 0.
    uint16_t cframe_previous; // 0 where shim frames mark the calls from C instead.

    uint16_t frame_previous, frame_code, frame_position, frame_locals;
    uint16_t frame_owner;       // A byte that is 3 or more in a shim. On 3.10 it is a byte that is always 0.
    uint16_t frame_value_stack; // 3.10 only.
    uint16_t frame_is_entry;    // 3.11 only.
    uint16_t frame_copy;        // Which per-thread copy of the bytecode runs; 0 where there are none.

    uint16_t code_size; // The code type's tp_basicsize. From 3.11 the bytecode starts there.
    uint16_t code_file, code_name, code_line_table, code_first_line, code_first_traceable, code_copies;
    uint16_t code_stack_size, code_locals; // Counts of slots in a frame. The second is 0 on 3.10.

    uint16_t ascii_data, compact_data;
    uint8_t string_kind_shift;

    uint16_t type_cached_keys;
    int16_t object_dict; // Negative; 0 where tp_dictoffset says.
};

enum {
    // Counted from the end of the object header.
    HT_PYTHON_SIZE = 0,
    HT_PYTHON_BYTES_DATA = 16,
    HT_PYTHON_STRING_STATE = 16,
    HT_PYTHON_TYPE_NAME = 8,
    HT_PYTHON_TYPE_BASICSIZE = 16,
    HT_PYTHON_TYPE_DEALLOC = 32,
    HT_PYTHON_TYPE_CALL = 112,
    HT_PYTHON_TYPE_FLAGS = 152,
    HT_PYTHON_TYPE_DICTOFFSET = 272,
    HT_PYTHON_BUILTIN_METHOD = 0,
    HT_PYTHON_BUILTIN_SELF = 8,
    HT_PYTHON_BUILTIN_MODULE = 16,
    HT_PYTHON_DESCRIPTOR_TYPE = 0,
    HT_PYTHON_DESCRIPTOR_METHOD = 24,
    HT_PYTHON_DICT_KEYS = 16,
    // Counted from the start.
    HT_PYTHON_METHOD_FUNCTION = 8,
    HT_PYTHON_RUNTIME_FREE_THREADED = 16,
    HT_PYTHON_THREAD_NEXT = 8,
    HT_PYTHON_COPIES_ENTRIES = 8,
    HT_PYTHON_KEYS_INDEX_SHIFT = 9,
    HT_PYTHON_KEYS_COUNT = 24,
    HT_PYTHON_KEYS_INDICES = 32,
    HT_PYTHON_INLINE_VALUES = 8,

    HT_PYTHON_FIRST_SHIM_OWNER = 3,
    HT_PYTHON_FLAG_INLINE_VALUES = 1 << 2,
    HT_PYTHON_FLAG_MANAGED_DICT = 1 << 4,
    HT_PYTHON_FLAG_STRING = 1 << 28,
};

// NULL for a version that we do not know.
const struct ht_python_layout *ht_python_layout(unsigned minor, bool free_threaded);
