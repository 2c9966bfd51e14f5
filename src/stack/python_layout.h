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

    // The locks on the pending calls: a semaphore's address, and from 3.13 a PyMutex. From 3.12 those for the main
    // thread are the runtime's. No table of the runtime's says where, so a patch release may move them unnoticed.
    uint16_t interpreter_pending_lock, runtime_pending_lock;

    uint16_t interpreter_collector, collector_is_running; // From 3.13 these are entries of the runtime's table.
    uint16_t thread_context;
    uint16_t thread_status; // 0 before 3.12.
    uint16_t code_flags;

    // A generator's or a coroutine's byte of state, which on 3.10 is its frame's, and the value that it has in an
    // await.
    uint16_t generator_state;
    int8_t awaiting_state;
    uint16_t frame_stack_top; // A count of slots, and from 3.14 a pointer.
    uint8_t awaited_depth;    // What is awaited lies so many slots below that.

    // For the walk of the heap alone.
    uint16_t code_argument_count, code_constants; // co_names follows the constants.
    uint16_t code_local_names;                    // On 3.10, the names of the free variables and the cells follow.
    uint16_t frame_globals, frame_builtins, frame_namespace; // From 3.11, the function comes before the globals.
    uint16_t generator_frame;                                // 0 on 3.10.
    uint16_t tuple_items;
    uint16_t exception_traceback; // The context and the cause follow.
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
    HT_PYTHON_WRAPPER_FUNCTION = 32,
    HT_PYTHON_TYPE_METHODS = 216,
    HT_PYTHON_DICT_KEYS = 16,
    HT_PYTHON_WEAK_TARGET = 0,
    HT_PYTHON_CONTEXT_VARIABLES = 8,
    HT_PYTHON_HAMT_ROOT = 0,
    HT_PYTHON_HAMT_BITMAP = 8,
    // Counted from the start.
    HT_PYTHON_METHOD_FUNCTION = 8,
    HT_PYTHON_RUNTIME_FREE_THREADED = 16,
    HT_PYTHON_THREAD_NEXT = 8,
    HT_PYTHON_THREAD_INTERPRETER = 16,
    HT_PYTHON_COPIES_ENTRIES = 8,
    HT_PYTHON_KEYS_INDEX_SHIFT = 9,
    HT_PYTHON_KEYS_COUNT = 24,
    HT_PYTHON_KEYS_INDICES = 32,
    HT_PYTHON_INLINE_VALUES = 8,
    // Counted from the mutex on the pending calls.
    HT_PYTHON_PENDING_LIMIT = 8,

    HT_PYTHON_FIRST_SHIM_OWNER = 3,
    HT_PYTHON_THREAD_IS_ACTIVE = 16,
    HT_PYTHON_CODE_IS_COROUTINE = 0x80,
    HT_PYTHON_CODE_CAN_SUSPEND = 0x2a0,
    HT_PYTHON_MUTEX_LOCKED = 1,
    HT_PYTHON_MOST_PENDING = 300,
    HT_PYTHON_MOST_PENDING_FOR_MAIN = 32,
    HT_PYTHON_FLAG_INLINE_VALUES = 1 << 2,
    HT_PYTHON_FLAG_MANAGED_DICT = 1 << 4,
    HT_PYTHON_FLAG_STRING = 1 << 28,
};

// For the walk of the heap alone.
enum {
    // Counted from the end of the object header.
    HT_PYTHON_TYPE_ITEMSIZE = 24,
    HT_PYTHON_TYPE_DOC = 160,
    HT_PYTHON_TYPE_TRAVERSE = 168,
    HT_PYTHON_TYPE_WEAK_LIST_OFFSET = 192,
    HT_PYTHON_TYPE_MEMBERS = 224,
    HT_PYTHON_TYPE_BASE = 240,
    HT_PYTHON_TYPE_DICT = 248,
    HT_PYTHON_TYPE_BASES = 320,
    HT_PYTHON_TYPE_MRO = 328,
    HT_PYTHON_TYPE_SUBCLASSES = 344,
    HT_PYTHON_STRING_HASH = 8,
    HT_PYTHON_DICT_VALUES = 24,
    HT_PYTHON_LIST_ITEMS = 8,
    HT_PYTHON_LIST_CAPACITY = 16,
    HT_PYTHON_SET_MASK = 16,
    HT_PYTHON_SET_TABLE = 24,
    HT_PYTHON_BYTEARRAY_CAPACITY = 8,
    HT_PYTHON_BYTEARRAY_BYTES = 16,
    HT_PYTHON_MODULE_DICT = 0,
    HT_PYTHON_FUNCTION_GLOBALS = 0, // The builtins follow.
    HT_PYTHON_FUNCTION_CODE = 32,
    HT_PYTHON_FUNCTION_DEFAULTS = 40,
    HT_PYTHON_FUNCTION_KEYWORD_DEFAULTS = 48,
    HT_PYTHON_FUNCTION_CLOSURE = 56,
    HT_PYTHON_EXCEPTION_ARGUMENTS = 8,
    HT_PYTHON_TRACEBACK_NEXT = 0,
    HT_PYTHON_FRAME_OBJECT_BACK = 0,
    HT_PYTHON_FRAME_OBJECT_FRAME = 8,
    HT_PYTHON_VARIABLE_NAME = 0,
    HT_PYTHON_CONTEXT_PAIRS = 16,
    HT_PYTHON_OLD_GENERATOR_FRAME = 0, // On 3.10.
    // Counted from the start.
    HT_PYTHON_GC_BITS = 11,
    HT_PYTHON_LOCAL_COUNT = 12,
    HT_PYTHON_SHARED_COUNT = 16,
    HT_PYTHON_KEYS_SIZE_SHIFT = 8,
    HT_PYTHON_KEYS_KIND = 10,
    HT_PYTHON_CHUNK_DATA = 24,
    HT_PYTHON_VALUES_CAPACITY = 0,
    HT_PYTHON_VALUES_EMBEDDED = 2,
    HT_PYTHON_VALUES_VALID = 3,

    HT_PYTHON_GC_HEAD_BYTES = 16,
    HT_PYTHON_MEMBER_BYTES = 40,
    HT_PYTHON_GENERATIONS_BYTES = 128,    // The heads of the collector's lists lie within these.
    HT_PYTHON_THREAD_OBJECTS_BYTES = 336, // A thread state's dict, context and exceptions lie within these.

    HT_PYTHON_GC_TRACKED = 1,
    HT_PYTHON_SHARED_SHIFT = 2,
    HT_PYTHON_INT_SIZE_SHIFT = 3,
    HT_PYTHON_STRING_INTERNED = 3,
    HT_PYTHON_MEMBER_OBJECT_OR_NONE = 6,
    HT_PYTHON_MEMBER_OBJECT = 16,
    HT_PYTHON_FLAG_MANAGED_WEAK_LIST = 1 << 3,
    HT_PYTHON_FLAG_IMMUTABLE = 1 << 8,
    HT_PYTHON_FLAG_HEAP_TYPE = 1 << 9,
    HT_PYTHON_FLAG_READY = 1 << 12,
    HT_PYTHON_FLAG_GC = 1 << 14,
    HT_PYTHON_FLAG_DICT = 1 << 29,
};

// The mimalloc that is built into CPython, which has the objects where there is no GIL.
enum {
    HT_MIMALLOC_SEGMENT_BYTES = 32 << 20,
    HT_MIMALLOC_SLICE_BYTES = 64 << 10,
    HT_MIMALLOC_SEGMENT_SLICE_COUNT = 224,
    HT_MIMALLOC_SEGMENT_ENTRY_COUNT = 248,
    HT_MIMALLOC_SEGMENT_PAGES = 264,
    HT_MIMALLOC_PAGE_BYTES = 96,
    HT_MIMALLOC_PAGE_SLICE_COUNT = 0,
    HT_MIMALLOC_PAGE_TAG = 8,
    HT_MIMALLOC_PAGE_CAPACITY = 10,
    HT_MIMALLOC_PAGE_FREE = 16,
    HT_MIMALLOC_PAGE_BLOCK_SIZE = 28,
    HT_MIMALLOC_TAG_SHIFT = 3,
    HT_MIMALLOC_TAG_GC = 2,
    HT_MIMALLOC_TAG_GC_PREHEADER = 3,
};

#define HT_PYTHON_FLAG_TYPE ((uint64_t)1 << 31)
#define HT_PYTHON_DEFERRED_BIAS (INT64_MAX / 8)

// NULL for a version that we do not know.
const struct ht_python_layout *ht_python_layout(unsigned minor, bool free_threaded);
