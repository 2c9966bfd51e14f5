#include "agent/stacks/python_cells.h"

#include "agent/core/lock.h"
#include "agent/core/pages.h"
#include "agent/core/system.h"
#include "agent/stacks/python.h"
#include "agent/store/stack_table.h"
#include "agent/threads/gate.h"
#include "ledger/cells.h"
#include "stack/python_objects.h"

// None of these allocates or raises, given an object of the right type.
static struct {
    ht_python_dict_next *dict_next;
    const void *(*globals)(void), *(*builtins)(void), *(*modules)(void);
    const void *(*module_dict)(const void *), *(*method_self)(const void *);
    const void *(*tuple_item)(const void *, ptrdiff_t), *(*list_item)(const void *, ptrdiff_t);
    long (*as_long)(const void *, int *overflows);
} python;

static bool lacks_a_function;

// Set while there may be cells that have not been copied. At first that covers those from before the recording.
static bool is_due;

// Under the lock.
static struct {
    uint32_t newest;
    size_t count;        // Of the entries in IPython's map, which only grows.
    long highest_number; // A cell that runs again keeps its entry, with a higher number.
    const struct ht_ledger_header *header;
    struct {
        char text[HT_LEDGER_TEXT_BYTES];
        uint32_t lines[HT_CELL_LINES];
    } *room;
} copied;

static void *find(const struct link_map *map, const char *name) {
    void *function = ht_address_in(map, name);
    lacks_a_function |= !function;
    return function;
}

void ht_python_cells_adopt(const struct link_map *map) {
    python.dict_next = find(map, "PyDict_Next");
    python.globals = find(map, "PyEval_GetGlobals");
    python.builtins = find(map, "PyEval_GetBuiltins");
    python.modules = find(map, "PyImport_GetModuleDict");
    python.module_dict = find(map, "PyModule_GetDict");
    python.method_self = find(map, "PyMethod_Self");
    python.tuple_item = find(map, "PyTuple_GetItem");
    python.list_item = find(map, "PyList_GetItem");
    python.as_long = find(map, "PyLong_AsLongAndOverflow");
}

void ht_python_cells_start(void) {
    memset(&copied, 0, sizeof copied);
    ht_store(is_due, true);
}

void ht_python_cells_reset(void) {
    if (!ht_lock())
        return;
    if (copied.header != ht_ledger.header || ht_ledger.header->cells != copied.newest)
        ht_store(is_due, true);
    copied.header = ht_ledger.header;
    ht_release(ht_ledger.header->cells, copied.newest); // With the acquire in recorder/ledger/notebook.c.
    ht_unlock();
}

static size_t length_of(const struct ht_python_layout *layout, const void *sequence) {
    return ht_python_field(size_t, sequence, layout->object_header + HT_PYTHON_SIZE);
}

// An entry of linecache is (size, time, lines, name). Returns the list of lines, or NULL.
static const void *lines_of(const struct ht_python_layout *layout, const void *cache, const void *file) {
    size_t length = ht_python_string(layout, file, copied.room->text, HT_LEDGER_TEXT_BYTES - 1);
    copied.room->text[length] = '\0';
    const void *entry = ht_python_item(layout, python.dict_next, cache, copied.room->text);
    bool has_lines = ht_python_is_a(layout, entry, "tuple") && length_of(layout, entry) > 2;
    const void *lines = has_lines ? python.tuple_item(entry, 2) : NULL;
    return ht_python_is_a(layout, lines, "list") ? lines : NULL;
}

static uint32_t text_of(const struct ht_python_layout *layout, const void *string, size_t capacity) {
    if (!ht_python_has_flag(layout, string, HT_PYTHON_FLAG_STRING))
        return 0;
    return ht_text_intern(copied.room->text, ht_python_string(layout, string, copied.room->text, capacity));
}

static void copy_cell(const struct ht_python_layout *layout, const void *cache, const void *file, uint32_t number) {
    const void *lines = lines_of(layout, cache, file);
    uint32_t count = lines ? (uint32_t)ht_min(length_of(layout, lines), (size_t)HT_CELL_LINES) : 0;
    uint32_t name = text_of(layout, file, HT_LEDGER_TEXT_BYTES);
    for (uint32_t i = 0; i < count; i++)
        copied.room->lines[i] = text_of(layout, python.list_item(lines, i), HT_CELL_LINE_BYTES);
    uint32_t id = ht_ledger_take_record(sizeof(struct ht_ledger_cell) + count * sizeof(uint32_t), HT_ROOM_NEW_STACK);
    if (!id)
        return;
    struct ht_ledger_cell *cell = ht_ledger_record(id);
    *cell = (struct ht_ledger_cell){copied.newest, name, number, count};
    memcpy(cell->lines, copied.room->lines, count * sizeof *cell->lines);
    copied.newest = id;
    ht_release(ht_ledger.header->cells, id); // With the acquire in names/notebook.c.
}

// The compiler's map from each cell's file to its number, or NULL. get_ipython is among a cell's globals, and among the
// builtins while any cell is running.
static const void *find_numbers(const struct ht_python_layout *layout) {
    const void *getter = ht_python_item(layout, python.dict_next, python.builtins(), "get_ipython");
    getter = getter ? getter : ht_python_item(layout, python.dict_next, python.globals(), "get_ipython");
    if (!ht_python_is_a(layout, getter, "method"))
        return NULL;
    const void *compiler = ht_python_attribute(layout, python.dict_next, python.method_self(getter), "compile");
    return compiler ? ht_python_attribute(layout, python.dict_next, compiler, "_filename_map") : NULL;
}

static void copy_new_cells(const struct ht_python_layout *layout, const void *numbers) {
    const void *module = ht_python_item(layout, python.dict_next, python.modules(), "linecache"), *file, *value;
    if (!ht_python_is_a(layout, module, "module"))
        return;
    const void *cache = ht_python_item(layout, python.dict_next, python.module_dict(module), "cache");
    long highest_before = copied.highest_number;
    size_t count = 0;
    for (ptrdiff_t position = 0; python.dict_next(numbers, &position, &file, &value); count++) {
        long number = ht_python_is_a(layout, value, "int") ? python.as_long(value, &(int){0}) : -1;
        bool is_new = count >= copied.count || number > highest_before;
        if (is_new && number >= 0 && ht_python_has_flag(layout, file, HT_PYTHON_FLAG_STRING))
            copy_cell(layout, cache, file, (uint32_t)number);
        copied.highest_number = ht_max(copied.highest_number, number);
    }
    copied.count = count;
}

// Without a GIL, only the thread that runs the cells can be sure that nothing changes their dicts.
static bool may_read_objects(const struct ht_python_layout *layout) {
    return ht_python_is_attached() && (!layout->free_threaded || ht_own_tid() == ht_agent.pid);
}

static void look(const struct ht_python_layout *layout) {
    if (lacks_a_function || !ht_agent.level || !may_read_objects(layout))
        return;
    ht_store(is_due, false);
    const void *numbers = find_numbers(layout);
    if (!numbers || !ht_lock())
        return;
    copied.room = copied.room ? copied.room : ht_pages_take(sizeof *copied.room);
    if (copied.room)
        copy_new_cells(layout, numbers);
    ht_unlock();
}

// As in /tmp/ipykernel_7/1234.py and <ipython-input-3-5678>.
static bool may_be_cell(const struct ht_python_layout *layout, const void *file) {
    struct ht_python_characters name = ht_python_characters(layout, file);
    if (name.is_apart || name.width > 1)
        return false;
    return memmem(name.start, name.count, "ipykernel_", strlen("ipykernel_")) ||
           memmem(name.start, name.count, "ipython-input-", strlen("ipython-input-"));
}

void ht_python_cells_note_file(const struct ht_python_layout *layout, const void *file) {
    if (may_be_cell(layout, file))
        ht_store(is_due, true);
    if (ht_load(is_due))
        look(layout);
}

void ht_python_cells_note_dead_code(const void *code) {
    const struct ht_python_layout *layout = ht_python_current_layout();
    const void *file = layout && ht_load(ht_agent.level) ? ht_python_pointer(code, layout->code_file) : NULL;
    if (!file || !may_be_cell(layout, file) || !ht_enter())
        return;
    ht_python_watch();
    if (ht_python_current_layout()) // Unless finalization has begun.
        look(layout);
    ht_leave();
}
