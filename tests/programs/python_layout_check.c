// Compares the layout table with the headers of the CPython that this is compiled against, and prints a line for each
// number: its name, ours, and CPython's. A 0 on CPython's side says that this version has no such field.
#include <stdio.h>

#include "stack/python_layout.h"

// The linter has no CPython headers.
#ifdef Py_BUILD_CORE
#include <Python.h>

#include <frameobject.h>
#include <pycore_context.h>
#include <pycore_hamt.h>
#include <pycore_interp.h>
#include <pycore_moduleobject.h>
#include <pycore_runtime.h>
#include <structmember.h>
#if PY_MINOR_VERSION >= 11
#include <pycore_dict.h>
#include <pycore_frame.h>
#include <pycore_object.h>
#endif
#if PY_MINOR_VERSION >= 13
#define NEED_OPCODE_METADATA
#include <pycore_opcode_metadata.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <pycore_ceval_state.h>
#include <pycore_interpframe.h>
#endif

#ifdef Py_GIL_DISABLED
#define FREE_THREADED true
#else
#define FREE_THREADED false
#endif

#define COMPARE(ours, theirs) printf("%s\t%ld\t%ld\n", #ours, (long)(ours), (long)(theirs))
#define AFTER_HEADER(type, field) (offsetof(type, field) - sizeof(PyObject))

static const struct ht_python_layout *layout;

#define STRING_STATE_WITH(field) string_state(&(PyASCIIObject){.state.field = 1})

static uint32_t string_state(const PyASCIIObject *string) {
    uint32_t state;
    memcpy(&state, &string->state, sizeof state);
    return state;
}

static void compare_objects(void) {
    COMPARE(layout->object_header, sizeof(PyObject));
    COMPARE(layout->object_header - sizeof(void *), offsetof(PyObject, ob_type));
    COMPARE(HT_PYTHON_SIZE, AFTER_HEADER(PyVarObject, ob_size));
    COMPARE(HT_PYTHON_BYTES_DATA, AFTER_HEADER(PyBytesObject, ob_sval));
    COMPARE(HT_PYTHON_TYPE_BASICSIZE, AFTER_HEADER(PyTypeObject, tp_basicsize));
    COMPARE(HT_PYTHON_TYPE_DEALLOC, AFTER_HEADER(PyTypeObject, tp_dealloc));
    COMPARE(HT_PYTHON_TYPE_NAME, AFTER_HEADER(PyTypeObject, tp_name));
    COMPARE(HT_PYTHON_TYPE_CALL, AFTER_HEADER(PyTypeObject, tp_call));
    COMPARE(HT_PYTHON_BUILTIN_METHOD, AFTER_HEADER(PyCFunctionObject, m_ml));
    COMPARE(HT_PYTHON_BUILTIN_SELF, AFTER_HEADER(PyCFunctionObject, m_self));
    COMPARE(HT_PYTHON_BUILTIN_MODULE, AFTER_HEADER(PyCFunctionObject, m_module));
    COMPARE(HT_PYTHON_DESCRIPTOR_TYPE, AFTER_HEADER(PyMethodDescrObject, d_common.d_type));
    COMPARE(HT_PYTHON_DESCRIPTOR_METHOD, AFTER_HEADER(PyMethodDescrObject, d_method));
    COMPARE(HT_PYTHON_DICT_KEYS, AFTER_HEADER(PyDictObject, ma_keys));
    COMPARE(HT_PYTHON_METHOD_FUNCTION, offsetof(PyMethodDef, ml_meth));
    COMPARE(HT_PYTHON_TYPE_FLAGS, AFTER_HEADER(PyTypeObject, tp_flags));
    COMPARE(HT_PYTHON_TYPE_DICTOFFSET, AFTER_HEADER(PyTypeObject, tp_dictoffset));
    COMPARE(layout->type_cached_keys, offsetof(PyHeapTypeObject, ht_cached_keys));
}

static void compare_strings(void) {
    COMPARE(HT_PYTHON_FLAG_STRING, Py_TPFLAGS_UNICODE_SUBCLASS);
    COMPARE(HT_PYTHON_SIZE, AFTER_HEADER(PyASCIIObject, length));
    COMPARE(HT_PYTHON_STRING_STATE, AFTER_HEADER(PyASCIIObject, state));
    COMPARE(layout->ascii_data, sizeof(PyASCIIObject));
    COMPARE(layout->compact_data, sizeof(PyCompactUnicodeObject));
    COMPARE(layout->compact_data, offsetof(PyUnicodeObject, data));
    COMPARE(1 << layout->string_kind_shift, STRING_STATE_WITH(kind));
    COMPARE(8 << layout->string_kind_shift, STRING_STATE_WITH(compact));
    COMPARE(16 << layout->string_kind_shift, STRING_STATE_WITH(ascii));
}

static void compare_runtime(void) {
#if PY_MINOR_VERSION >= 13
    COMPARE(0, offsetof(_PyRuntimeState, debug_offsets));
    COMPARE(layout->runtime_finalizing, offsetof(_Py_DebugOffsets, runtime_state.finalizing));
    COMPARE(HT_PYTHON_RUNTIME_FREE_THREADED, offsetof(_Py_DebugOffsets, free_threaded));
#else
    COMPARE(layout->runtime_finalizing, offsetof(_PyRuntimeState, _finalizing));
#endif
}

static void compare_thread_lists(void) {
    struct ht_python_layout theirs = {
#if PY_MINOR_VERSION >= 13
        .runtime_interpreters = offsetof(_Py_DebugOffsets, runtime_state.interpreters_head),
        .interpreter_next = offsetof(_Py_DebugOffsets, interpreter_state.next),
        .interpreter_threads = offsetof(_Py_DebugOffsets, interpreter_state.threads_head),
        .thread_handle = offsetof(_Py_DebugOffsets, thread_state.thread_id),
#else
        .runtime_interpreters = offsetof(_PyRuntimeState, interpreters.head),
        .interpreter_next = offsetof(PyInterpreterState, next),
        .thread_handle = offsetof(PyThreadState, thread_id),
#endif
#if PY_MINOR_VERSION == 10
        .interpreter_threads = offsetof(PyInterpreterState, tstate_head),
#elif PY_MINOR_VERSION <= 12
        .interpreter_threads = offsetof(PyInterpreterState, threads.head),
#endif
    };
    COMPARE(layout->runtime_interpreters, theirs.runtime_interpreters);
    COMPARE(layout->interpreter_next, theirs.interpreter_next);
    COMPARE(layout->interpreter_threads, theirs.interpreter_threads);
    COMPARE(layout->thread_handle, theirs.thread_handle);
    COMPARE(HT_PYTHON_THREAD_NEXT, offsetof(PyThreadState, next));
}

static void compare_threads(void) {
    struct ht_python_layout theirs = {
#if PY_MINOR_VERSION == 10
        .thread_frame = offsetof(PyThreadState, frame),
        .thread_cframe = offsetof(PyThreadState, cframe),
        .cframe_previous = offsetof(CFrame, previous),
#elif PY_MINOR_VERSION <= 12
        .thread_cframe = offsetof(PyThreadState, cframe),
        .cframe_frame = offsetof(_PyCFrame, current_frame),
        .cframe_previous = PY_MINOR_VERSION == 11 ? offsetof(_PyCFrame, previous) : 0,
#else
        .thread_frame = offsetof(PyThreadState, current_frame),
#endif
    };
    COMPARE(layout->thread_frame, theirs.thread_frame);
    COMPARE(layout->thread_cframe, theirs.thread_cframe);
    COMPARE(layout->cframe_frame, theirs.cframe_frame);
    COMPARE(layout->cframe_previous, theirs.cframe_previous);
}

static void compare_frames(void) {
    struct ht_python_layout theirs = {
#if PY_MINOR_VERSION == 10
        .frame_previous = offsetof(PyFrameObject, f_back),
        .frame_code = offsetof(PyFrameObject, f_code),
        .frame_position = offsetof(PyFrameObject, f_lasti),
        .frame_locals = offsetof(PyFrameObject, f_localsplus),
        .frame_value_stack = offsetof(PyFrameObject, f_valuestack),
        // The top byte of a pointer to user memory.
        .frame_owner = offsetof(PyObject, ob_type) + sizeof(void *) - 1,
#else
        .frame_previous = offsetof(_PyInterpreterFrame, previous),
        .frame_locals = offsetof(_PyInterpreterFrame, localsplus),
        .frame_owner = offsetof(_PyInterpreterFrame, owner),
#endif
#if PY_MINOR_VERSION == 11
        .frame_is_entry = offsetof(_PyInterpreterFrame, is_entry),
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
        .frame_code = offsetof(_PyInterpreterFrame, f_code),
        .frame_position = offsetof(_PyInterpreterFrame, prev_instr),
#elif PY_MINOR_VERSION >= 13
        .frame_code = offsetof(_PyInterpreterFrame, f_executable),
        .frame_position = offsetof(_PyInterpreterFrame, instr_ptr),
#endif
#if PY_MINOR_VERSION >= 14 && FREE_THREADED
        .frame_copy = offsetof(_PyInterpreterFrame, tlbc_index),
#endif
    };
    COMPARE(layout->frame_previous, theirs.frame_previous);
    COMPARE(layout->frame_code, theirs.frame_code);
    COMPARE(layout->frame_position, theirs.frame_position);
    COMPARE(layout->frame_locals, theirs.frame_locals);
    COMPARE(layout->frame_value_stack, theirs.frame_value_stack);
    COMPARE(layout->frame_owner, theirs.frame_owner);
    COMPARE(layout->frame_is_entry, theirs.frame_is_entry);
    COMPARE(layout->frame_copy, theirs.frame_copy);
#if PY_MINOR_VERSION >= 14
    COMPARE(HT_PYTHON_FIRST_SHIM_OWNER, FRAME_OWNED_BY_INTERPRETER);
#elif PY_MINOR_VERSION >= 12
    COMPARE(HT_PYTHON_FIRST_SHIM_OWNER, FRAME_OWNED_BY_CSTACK);
#endif
}

static void compare_code(void) {
    COMPARE(layout->code_file, offsetof(PyCodeObject, co_filename));
    COMPARE(layout->code_line_table, offsetof(PyCodeObject, co_linetable));
    COMPARE(layout->code_first_line, offsetof(PyCodeObject, co_firstlineno));
    COMPARE(layout->code_stack_size, offsetof(PyCodeObject, co_stacksize));
#if PY_MINOR_VERSION == 10
    COMPARE(layout->code_size, sizeof(PyCodeObject));
    COMPARE(layout->code_name, offsetof(PyCodeObject, co_name));
    COMPARE(layout->code_first_traceable, 0);
    COMPARE(layout->code_locals, 0);
#else
    COMPARE(layout->code_size, offsetof(PyCodeObject, co_code_adaptive));
    COMPARE(layout->code_name, offsetof(PyCodeObject, co_qualname));
    COMPARE(layout->code_first_traceable, offsetof(PyCodeObject, _co_firsttraceable));
    COMPARE(layout->code_locals, offsetof(PyCodeObject, co_nlocalsplus));
#endif
#if PY_MINOR_VERSION >= 14 && FREE_THREADED
    COMPARE(layout->code_copies, offsetof(PyCodeObject, co_tlbc));
    COMPARE(HT_PYTHON_COPIES_ENTRIES, offsetof(_PyCodeArray, entries));
#else
    COMPARE(layout->code_copies, 0);
#endif
}

static void compare_instance_dicts(void) {
#if PY_MINOR_VERSION == 10
    COMPARE(layout->object_dict, 0);
#else
    PyObject objects[4] = {0}, *object = &objects[2];
#if PY_MINOR_VERSION == 12
    COMPARE(layout->object_dict, (char *)_PyObject_DictOrValuesPointer(object) - (char *)object);
#else
    COMPARE(layout->object_dict, (char *)_PyObject_ManagedDictPointer(object) - (char *)object);
#endif
    COMPARE(HT_PYTHON_FLAG_MANAGED_DICT, Py_TPFLAGS_MANAGED_DICT);
    COMPARE(HT_PYTHON_KEYS_INDEX_SHIFT, offsetof(PyDictKeysObject, dk_log2_index_bytes));
    COMPARE(HT_PYTHON_KEYS_COUNT, offsetof(PyDictKeysObject, dk_nentries));
    COMPARE(HT_PYTHON_KEYS_INDICES, offsetof(PyDictKeysObject, dk_indices));
    COMPARE(2 * sizeof(void *), sizeof(PyDictUnicodeEntry));
#endif
#if PY_MINOR_VERSION >= 13
    COMPARE(HT_PYTHON_FLAG_INLINE_VALUES, Py_TPFLAGS_INLINE_VALUES);
    COMPARE(HT_PYTHON_INLINE_VALUES, offsetof(PyDictValues, values));
#endif
}

static void compare_types(void) {
    COMPARE(HT_PYTHON_TYPE_ITEMSIZE, AFTER_HEADER(PyTypeObject, tp_itemsize));
    COMPARE(HT_PYTHON_TYPE_DOC, AFTER_HEADER(PyTypeObject, tp_doc));
    COMPARE(HT_PYTHON_TYPE_TRAVERSE, AFTER_HEADER(PyTypeObject, tp_traverse));
    COMPARE(HT_PYTHON_TYPE_WEAK_LIST_OFFSET, AFTER_HEADER(PyTypeObject, tp_weaklistoffset));
    COMPARE(HT_PYTHON_TYPE_MEMBERS, AFTER_HEADER(PyTypeObject, tp_members));
    COMPARE(HT_PYTHON_TYPE_BASE, AFTER_HEADER(PyTypeObject, tp_base));
    COMPARE(HT_PYTHON_TYPE_DICT, AFTER_HEADER(PyTypeObject, tp_dict));
    COMPARE(HT_PYTHON_TYPE_BASES, AFTER_HEADER(PyTypeObject, tp_bases));
    COMPARE(HT_PYTHON_TYPE_MRO, AFTER_HEADER(PyTypeObject, tp_mro));
    COMPARE(HT_PYTHON_TYPE_SUBCLASSES, AFTER_HEADER(PyTypeObject, tp_subclasses));
    COMPARE(layout->type_cached_keys - 1 * sizeof(void *), offsetof(PyHeapTypeObject, ht_qualname));
    COMPARE(layout->type_cached_keys - 2 * sizeof(void *), offsetof(PyHeapTypeObject, ht_slots));
    COMPARE(layout->type_cached_keys - 3 * sizeof(void *), offsetof(PyHeapTypeObject, ht_name));
    COMPARE(HT_PYTHON_MEMBER_BYTES, sizeof(PyMemberDef));
    COMPARE(HT_PYTHON_MEMBER_OBJECT_OR_NONE, T_OBJECT);
    COMPARE(HT_PYTHON_MEMBER_OBJECT, T_OBJECT_EX);
    COMPARE(HT_PYTHON_FLAG_IMMUTABLE, Py_TPFLAGS_IMMUTABLETYPE);
    COMPARE(HT_PYTHON_FLAG_HEAP_TYPE, Py_TPFLAGS_HEAPTYPE);
    COMPARE(HT_PYTHON_FLAG_READY, Py_TPFLAGS_READY);
    COMPARE(HT_PYTHON_FLAG_GC, Py_TPFLAGS_HAVE_GC);
    COMPARE(HT_PYTHON_FLAG_DICT, Py_TPFLAGS_DICT_SUBCLASS);
    COMPARE(HT_PYTHON_FLAG_TYPE, Py_TPFLAGS_TYPE_SUBCLASS);
#if PY_MINOR_VERSION >= 12
    COMPARE(HT_PYTHON_FLAG_MANAGED_WEAK_LIST, Py_TPFLAGS_MANAGED_WEAKREF);
#endif
}

static void compare_containers(void) {
    COMPARE(layout->tuple_items, offsetof(PyTupleObject, ob_item));
    COMPARE(HT_PYTHON_STRING_HASH, AFTER_HEADER(PyASCIIObject, hash));
    COMPARE(HT_PYTHON_STRING_INTERNED, 3 * STRING_STATE_WITH(interned));
    COMPARE(layout->ascii_data, offsetof(PyCompactUnicodeObject, utf8_length));
    COMPARE(layout->ascii_data + sizeof(void *), offsetof(PyCompactUnicodeObject, utf8));
    COMPARE(HT_PYTHON_DICT_VALUES, AFTER_HEADER(PyDictObject, ma_values));
    COMPARE(HT_PYTHON_LIST_ITEMS, AFTER_HEADER(PyListObject, ob_item));
    COMPARE(HT_PYTHON_LIST_CAPACITY, AFTER_HEADER(PyListObject, allocated));
    COMPARE(HT_PYTHON_SET_MASK, AFTER_HEADER(PySetObject, mask));
    COMPARE(HT_PYTHON_SET_TABLE, AFTER_HEADER(PySetObject, table));
    COMPARE(HT_PYTHON_BYTEARRAY_CAPACITY, AFTER_HEADER(PyByteArrayObject, ob_alloc));
    COMPARE(HT_PYTHON_BYTEARRAY_BYTES, AFTER_HEADER(PyByteArrayObject, ob_bytes));
    COMPARE(HT_PYTHON_MODULE_DICT, AFTER_HEADER(PyModuleObject, md_dict));
    COMPARE(HT_PYTHON_VARIABLE_NAME, AFTER_HEADER(PyContextVar, var_name));
#if PY_MINOR_VERSION >= 11
    COMPARE(HT_PYTHON_KEYS_SIZE_SHIFT, offsetof(PyDictKeysObject, dk_log2_size));
    COMPARE(HT_PYTHON_CHUNK_DATA, offsetof(_PyStackChunk, data));
    COMPARE(HT_PYTHON_KEYS_KIND, offsetof(PyDictKeysObject, dk_kind));
    COMPARE(HT_PYTHON_KEYS_COUNT - sizeof(void *), offsetof(PyDictKeysObject, dk_usable));
#endif
#if PY_MINOR_VERSION >= 12
    COMPARE(HT_PYTHON_CONTEXT_PAIRS, AFTER_HEADER(PyHamtNode_Bitmap, b_array));
    COMPARE(HT_PYTHON_INT_SIZE_SHIFT, _PyLong_NON_SIZE_BITS);
#endif
#if PY_MINOR_VERSION >= 13
    COMPARE(HT_PYTHON_VALUES_CAPACITY, offsetof(PyDictValues, capacity));
    COMPARE(HT_PYTHON_VALUES_EMBEDDED, offsetof(PyDictValues, embedded));
    COMPARE(HT_PYTHON_VALUES_VALID, offsetof(PyDictValues, valid));
#endif
}

static void compare_variables(void) {
    COMPARE(HT_PYTHON_FUNCTION_GLOBALS, AFTER_HEADER(PyFunctionObject, func_globals));
    COMPARE(HT_PYTHON_FUNCTION_CODE, AFTER_HEADER(PyFunctionObject, func_code));
    COMPARE(HT_PYTHON_FUNCTION_DEFAULTS, AFTER_HEADER(PyFunctionObject, func_defaults));
    COMPARE(HT_PYTHON_FUNCTION_KEYWORD_DEFAULTS, AFTER_HEADER(PyFunctionObject, func_kwdefaults));
    COMPARE(HT_PYTHON_FUNCTION_CLOSURE, AFTER_HEADER(PyFunctionObject, func_closure));
    COMPARE(HT_PYTHON_FUNCTION_GLOBALS + sizeof(void *), AFTER_HEADER(PyFunctionObject, func_builtins));
    COMPARE(HT_PYTHON_EXCEPTION_ARGUMENTS, AFTER_HEADER(PyBaseExceptionObject, args));
    COMPARE(layout->exception_traceback, offsetof(PyBaseExceptionObject, traceback));
    COMPARE(layout->exception_traceback + sizeof(void *), offsetof(PyBaseExceptionObject, context));
    COMPARE(layout->exception_traceback + 2 * sizeof(void *), offsetof(PyBaseExceptionObject, cause));
    COMPARE(HT_PYTHON_TRACEBACK_NEXT, AFTER_HEADER(PyTracebackObject, tb_next));
    COMPARE(layout->code_argument_count, offsetof(PyCodeObject, co_argcount));
    COMPARE(layout->code_constants, offsetof(PyCodeObject, co_consts));
    COMPARE(layout->code_constants + sizeof(void *), offsetof(PyCodeObject, co_names));
#if PY_MINOR_VERSION == 10
    COMPARE(layout->code_local_names, offsetof(PyCodeObject, co_varnames));
    COMPARE(layout->code_local_names + sizeof(void *), offsetof(PyCodeObject, co_freevars));
    COMPARE(layout->code_local_names + 2 * sizeof(void *), offsetof(PyCodeObject, co_cellvars));
    COMPARE(layout->generator_frame, 0);
    COMPARE(layout->frame_globals, offsetof(PyFrameObject, f_globals));
    COMPARE(layout->frame_builtins, offsetof(PyFrameObject, f_builtins));
    COMPARE(layout->frame_namespace, offsetof(PyFrameObject, f_locals));
    COMPARE(HT_PYTHON_OLD_GENERATOR_FRAME, AFTER_HEADER(PyGenObject, gi_frame));
#else
    COMPARE(layout->code_local_names, offsetof(PyCodeObject, co_localsplusnames));
    COMPARE(layout->code_local_names + sizeof(void *), offsetof(PyCodeObject, co_localspluskinds));
    COMPARE(layout->frame_globals, offsetof(_PyInterpreterFrame, f_globals));
    COMPARE(layout->frame_builtins, offsetof(_PyInterpreterFrame, f_builtins));
    COMPARE(layout->frame_namespace, offsetof(_PyInterpreterFrame, f_locals));
    COMPARE(layout->generator_frame, offsetof(PyGenObject, gi_iframe));
    COMPARE(layout->generator_frame, offsetof(PyCoroObject, cr_iframe));
    COMPARE(layout->generator_frame, offsetof(PyAsyncGenObject, ag_iframe));
    COMPARE(HT_PYTHON_FRAME_OBJECT_BACK, AFTER_HEADER(PyFrameObject, f_back));
    COMPARE(HT_PYTHON_FRAME_OBJECT_FRAME, AFTER_HEADER(PyFrameObject, f_frame));
#endif
#if PY_MINOR_VERSION == 11
    COMPARE(layout->frame_globals - sizeof(void *), offsetof(_PyInterpreterFrame, f_func));
#elif PY_MINOR_VERSION >= 12
    COMPARE(layout->frame_globals - sizeof(void *), offsetof(_PyInterpreterFrame, f_funcobj));
#endif
}

static void compare_tasks(void) {
    COMPARE(layout->thread_context, offsetof(PyThreadState, context));
    COMPARE(layout->code_flags, offsetof(PyCodeObject, co_flags));
    COMPARE(HT_PYTHON_THREAD_INTERPRETER, offsetof(PyThreadState, interp));
    COMPARE(HT_PYTHON_CODE_IS_COROUTINE, CO_COROUTINE);
    COMPARE(HT_PYTHON_CODE_CAN_SUSPEND, CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR);
    COMPARE(HT_PYTHON_WRAPPER_FUNCTION, AFTER_HEADER(PyWrapperDescrObject, d_wrapped));
    COMPARE(HT_PYTHON_TYPE_METHODS, AFTER_HEADER(PyTypeObject, tp_methods));
    COMPARE(HT_PYTHON_WEAK_TARGET, AFTER_HEADER(PyWeakReference, wr_object));
    COMPARE(HT_PYTHON_CONTEXT_VARIABLES, AFTER_HEADER(PyContext, ctx_vars));
    COMPARE(HT_PYTHON_HAMT_ROOT, AFTER_HEADER(PyHamtObject, h_root));
#if PY_MINOR_VERSION >= 12
    COMPARE(HT_PYTHON_HAMT_BITMAP, AFTER_HEADER(PyHamtNode_Bitmap, b_bitmap));
    COMPARE(layout->thread_status, offsetof(PyThreadState, _status));
    COMPARE(HT_PYTHON_THREAD_IS_ACTIVE, *(const uint8_t *)&(PyThreadState){._status.active = 1}._status);
#else
    COMPARE(layout->thread_status, 0);
#endif
#if PY_MINOR_VERSION == 10
    COMPARE(layout->generator_state, offsetof(PyFrameObject, f_state));
    COMPARE(layout->frame_stack_top, offsetof(PyFrameObject, f_stackdepth));
#elif PY_MINOR_VERSION <= 13
    COMPARE(layout->frame_stack_top, offsetof(_PyInterpreterFrame, stacktop));
#else
    COMPARE(layout->frame_stack_top, offsetof(_PyInterpreterFrame, stackpointer));
#endif
#if PY_MINOR_VERSION >= 11
    COMPARE(layout->generator_state, offsetof(PyCoroObject, cr_frame_state));
#endif
#if PY_MINOR_VERSION >= 13
    COMPARE(layout->awaiting_state, FRAME_SUSPENDED_YIELD_FROM);
    COMPARE(layout->awaited_depth, _PyOpcode_num_popped(END_SEND, 0) - 1); // All but the value that is sent.
#else
    COMPARE(layout->awaiting_state, FRAME_SUSPENDED);
#endif
}

static void compare_pending_calls(void) {
#if PY_MINOR_VERSION >= 13
    COMPARE(layout->interpreter_pending_lock, offsetof(PyInterpreterState, ceval.pending.mutex));
    COMPARE(layout->runtime_pending_lock, offsetof(_PyRuntimeState, ceval.pending_mainthread.mutex));
    COMPARE(HT_PYTHON_PENDING_LIMIT, offsetof(struct _pending_calls, max) - offsetof(struct _pending_calls, mutex));
    COMPARE(HT_PYTHON_MUTEX_LOCKED, _Py_LOCKED);
    COMPARE(HT_PYTHON_MOST_PENDING, MAXPENDINGCALLS);
    COMPARE(HT_PYTHON_MOST_PENDING_FOR_MAIN, MAXPENDINGCALLS_MAIN);
#else
    COMPARE(layout->interpreter_pending_lock, offsetof(PyInterpreterState, ceval.pending.lock));
#endif
#if PY_MINOR_VERSION == 12
    COMPARE(layout->runtime_pending_lock, offsetof(_PyRuntimeState, ceval.pending_mainthread.lock));
#endif
}

static void compare_collector(void) {
#if PY_MINOR_VERSION >= 13
    COMPARE(layout->interpreter_collector, offsetof(_Py_DebugOffsets, interpreter_state.gc));
    COMPARE(layout->collector_is_running, offsetof(_Py_DebugOffsets, gc.collecting));
#else
    COMPARE(layout->interpreter_collector, offsetof(PyInterpreterState, gc));
    COMPARE(layout->collector_is_running, offsetof(struct _gc_runtime_state, collecting));
#endif
    COMPARE(HT_PYTHON_GC_HEAD_BYTES, sizeof(PyGC_Head));
    COMPARE(HT_PYTHON_GENERATIONS_BYTES > offsetof(struct _gc_runtime_state, permanent_generation), true);
    COMPARE(HT_PYTHON_THREAD_OBJECTS_BYTES > offsetof(PyThreadState, dict), true);
    COMPARE(HT_PYTHON_THREAD_OBJECTS_BYTES > offsetof(PyThreadState, context), true);
    COMPARE(HT_PYTHON_THREAD_OBJECTS_BYTES > offsetof(PyThreadState, exc_state.exc_value), true);
#if FREE_THREADED
    COMPARE(HT_PYTHON_GC_BITS, offsetof(PyObject, ob_gc_bits));
    COMPARE(HT_PYTHON_LOCAL_COUNT, offsetof(PyObject, ob_ref_local));
    COMPARE(HT_PYTHON_SHARED_COUNT, offsetof(PyObject, ob_ref_shared));
    COMPARE(HT_PYTHON_GC_TRACKED, _PyGC_BITS_TRACKED);
    COMPARE(HT_PYTHON_SHARED_SHIFT, _Py_REF_SHARED_SHIFT);
#endif
#ifdef _Py_REF_DEFERRED
    COMPARE(HT_PYTHON_DEFERRED_BIAS, _Py_REF_DEFERRED);
#endif
}

static void compare_mimalloc(void) {
#if FREE_THREADED
    COMPARE(HT_MIMALLOC_SEGMENT_BYTES, MI_SEGMENT_SIZE);
    COMPARE(HT_MIMALLOC_SLICE_BYTES, MI_SEGMENT_SLICE_SIZE);
    COMPARE(HT_MIMALLOC_SEGMENT_SLICE_COUNT, offsetof(mi_segment_t, segment_slices));
    COMPARE(HT_MIMALLOC_SEGMENT_ENTRY_COUNT, offsetof(mi_segment_t, slice_entries));
    COMPARE(HT_MIMALLOC_SEGMENT_PAGES, offsetof(mi_segment_t, slices));
    COMPARE(HT_MIMALLOC_PAGE_BYTES, sizeof(mi_page_t));
    COMPARE(HT_MIMALLOC_PAGE_SLICE_COUNT, offsetof(mi_page_t, slice_count));
    COMPARE(HT_MIMALLOC_PAGE_CAPACITY, offsetof(mi_page_t, capacity));
    COMPARE(HT_MIMALLOC_PAGE_FREE, offsetof(mi_page_t, free));
    COMPARE(HT_MIMALLOC_PAGE_BLOCK_SIZE, offsetof(mi_page_t, xblock_size));
    COMPARE(HT_MIMALLOC_TAG_GC, _Py_MIMALLOC_HEAP_GC);
    COMPARE(HT_MIMALLOC_TAG_GC_PREHEADER, _Py_MIMALLOC_HEAP_GC_PRE);
    COMPARE(((const uint8_t *)&(mi_page_t){.tag = 15})[HT_MIMALLOC_PAGE_TAG] >> HT_MIMALLOC_TAG_SHIFT, 15);
    // Where a page's blocks start is in no header.
    COMPARE(212, MI_MALLOC_VERSION);
#endif
}

int main(void) {
    layout = ht_python_layout(PY_MINOR_VERSION, FREE_THREADED);
    if (!layout)
        return 1;
    COMPARE(layout->minor, PY_MINOR_VERSION);
    COMPARE(layout->free_threaded, FREE_THREADED);
    compare_objects();
    compare_strings();
    compare_runtime();
    compare_thread_lists();
    compare_threads();
    compare_frames();
    compare_code();
    compare_instance_dicts();
    compare_types();
    compare_containers();
    compare_variables();
    compare_tasks();
    compare_pending_calls();
    compare_collector();
    compare_mimalloc();
    return 0;
}
#endif
