// Compares the layout table with the headers of the CPython that this is compiled against, and prints a line for each
// number: its name, ours, and CPython's. A 0 on CPython's side says that this version has no such field.
#include <stdio.h>

#include "stack/python_layout.h"

// The linter has no CPython headers.
#ifdef Py_BUILD_CORE
#include <Python.h>

#include <frameobject.h>
#include <pycore_interp.h>
#include <pycore_runtime.h>
#if PY_MINOR_VERSION >= 11
#include <pycore_dict.h>
#include <pycore_frame.h>
#include <pycore_object.h>
#endif
#if PY_MINOR_VERSION >= 14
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
    return 0;
}
#endif
