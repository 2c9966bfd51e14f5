#include "agent/objects/names.h"

#include "agent/objects/dead_names.h"
#include "agent/objects/interpreter.h"
#include "agent/objects/scratch.h"

uint32_t ht_bare_labels[HT_LABEL_KIND_LIMIT];

static struct {
    struct ht_scratch_map codes, texts; // By address.
    struct ht_scratch_map mentioned;    // By a string's hash.
    struct ht_scratch_map typed;        // The words of IPython's cells, by the hash of their bytes.
    struct ht_scratch_map references;   // By a string's hash and a role.
    struct ht_scratch_map files;        // By a module's name.
    uint32_t main_file;
    bool prefers_out;
} names;

void ht_names_start(void) {
    for (unsigned kind = 1; kind < HT_LABEL_KIND_LIMIT; kind++)
        ht_bare_labels[kind] = ht_graph_label((struct ht_label){(enum ht_graph_label)kind});
}

void ht_names_prefer_ipython_out(void) {
    names.prefers_out = true;
}

void ht_names_add_module(uint32_t name, uint32_t file) {
    ht_scratch_put(&names.files, (uint64_t)name + 1, file);
    if (name == ht_graph_text("__main__", strlen("__main__")))
        names.main_file = file;
}

uint32_t ht_file_of_globals(const void *dict) {
    const void *name = ht_dict_item(dict, "__module__");
    name = name ? name : ht_dict_item(dict, "__name__");
    return (uint32_t)ht_scratch_get(&names.files, (uint64_t)ht_string_text(name) + 1);
}

// An interned string has its hash, and so has a dict's key.
static uint64_t hash_of(const void *string) {
    return ht_body_field(uint64_t, string, HT_PYTHON_STRING_HASH) | 1;
}

// NOLINTNEXTLINE(misc-no-recursion): the compiler limits how deeply code nests.
void ht_names_add_code(const void *code) {
    if (!ht_is_exactly(code, ht_interpreter.code_type) || ht_scratch_get(&names.codes, (uintptr_t)code))
        return;
    ht_scratch_put(&names.codes, (uintptr_t)code, true);
    const void *mentioned = ht_python_pointer(code, ht_interpreter.layout->code_constants + sizeof(void *));
    for (size_t i = 0; i < ht_length(mentioned); i++)
        ht_scratch_put(&names.mentioned, hash_of(ht_tuple_items(mentioned)[i]), true);
    const void *constants = ht_python_pointer(code, ht_interpreter.layout->code_constants);
    for (size_t i = 0; i < ht_length(constants); i++)
        ht_names_add_code(ht_tuple_items(constants)[i]);
}

uint32_t ht_string_text(const void *string) {
    if (!string || !(ht_type_flags(ht_class_of(string)) & HT_PYTHON_FLAG_STRING))
        return 0;
    uint32_t text = (uint32_t)ht_scratch_get(&names.texts, (uintptr_t)string);
    if (!text) {
        char bytes[HT_GRAPH_TEXT_BYTES];
        text = ht_graph_text(bytes, ht_python_string(ht_interpreter.layout, string, bytes, sizeof bytes));
        ht_scratch_put(&names.texts, (uintptr_t)string, text);
    }
    return text;
}

uint32_t ht_named_label(enum ht_graph_label kind, const char *name) {
    return ht_graph_label((struct ht_label){kind, ht_graph_text(name, strlen(name))});
}

enum { NAME_BYTES = 128 };

// Returns false unless the string is an identifier, perhaps with dots if they are allowed.
static bool read_identifier(const void *string, bool allows_dots, char name[NAME_BYTES]) {
    size_t length = ht_python_string(ht_interpreter.layout, string, name, NAME_BYTES - 1);
    name[length] = '\0';
    for (size_t i = 0; i < length; i++) {
        unsigned letter = (uint8_t)name[i];
        if (letter < 0x80 && letter != '_' && (letter | 0x20) - 'a' >= 26 &&
            !(i && (letter - '0' < 10 || (allows_dots && letter == '.'))))
            return false;
    }
    return length && ht_length(string) <= length;
}

static bool is_in_word(uint8_t letter) {
    return letter >= 0x80 || (letter | 0x20u) - 'a' < 26 || letter - (unsigned)'0' < 10 || letter == '_' ||
           letter == '"' || letter == '\'';
}

// A quote is part of its word, which then equals no name.
static void add_cell(const void *source) {
    static HT_SCRATCH_ARRAY(char) text;
    while (text.mapped_bytes <= ht_length(source) * sizeof(uint32_t))
        text.items = ht_scratch_grow(text.items, &text.mapped_bytes);
    size_t length = ht_python_string(ht_interpreter.layout, source, text.items, text.mapped_bytes);
    for (size_t start = 0, end = 0; start < length; start = ++end) {
        while (end < length && is_in_word((uint8_t)text.items[end]))
            end++;
        ht_scratch_put(&names.typed, ht_hash_bytes(text.items + start, end - start) | 1, true);
    }
}

// IPython keeps each cell as it was typed, under `_i1`, `_i2` and so on.
void ht_names_add_cells(const void *globals) {
    struct ht_dict_entries entries = ht_dict_entries(globals);
    for (size_t i = 0; i < entries.count; i++) {
        const void *key = entries.keys[i * entries.key_stride], *value = entries.values[i * entries.value_stride];
        char name[NAME_BYTES];
        if (ht_is_exactly(value, ht_interpreter.string_type) && ht_is_exactly(key, ht_interpreter.string_type) &&
            read_identifier(key, false, name) && name[0] == '_' && name[1] == 'i' &&
            !name[2 + strspn(name + 2, "0123456789")])
            add_cell(value);
    }
}

enum verdict { DATA, DOUBTFUL, NAME };

// The compiler interns names, and so does setattr.
static enum verdict judge(const void *string, enum ht_role role) {
    if (ht_scratch_get(&names.mentioned, hash_of(string)) || ht_dead_names_have(ht_interpreter.layout, string))
        return NAME;
    if (!(ht_body_field(uint8_t, string, HT_PYTHON_STRING_STATE) & HT_PYTHON_STRING_INTERNED))
        return DATA;
    if (ht_names_are_immortal(ht_interpreter.layout))
        return ht_reference_count(string) == HT_IMMORTAL ? NAME : DATA;
    return role == HT_ROLE_ATTRIBUTES ? DATA : DOUBTFUL;
}

static bool is_among(const char *name, const char *const *list, size_t count) {
    while (count--)
        if (strcmp(name, *list++) == 0)
            return true;
    return false;
}

static bool is_another_name_of_out(const char *name) {
    static const char *const others[] = {"__", "___", "_oh", "output_hist"};
    return names.prefers_out &&
           (is_among(name, others, HT_COUNT(others)) || (name[0] == '_' && !name[1 + strspn(name + 1, "0123456789")]));
}

static bool is_copy_of_out(const char *name) {
    return names.prefers_out && (strcmp(name, "user_ns_hidden") == 0 || strcmp(name, "last_execution_result") == 0);
}

struct ht_reference ht_name_reference(const void *key, enum ht_role role, uint32_t file) {
    static const char *const incidental[] = {"__builtins__", "__loader__", "__spec__", "__module__"};
    enum ht_graph_label kind = role == HT_ROLE_DEFAULTS ? HT_LABEL_DEFAULT : HT_LABEL_ATTRIBUTE;
    struct ht_reference reference = {ht_bare_labels[kind]};
    if (!ht_is_exactly(key, ht_interpreter.string_type))
        return reference;
    uint64_t id = ht_scratch_key(hash_of(key), role), known = ht_scratch_get(&names.references, id);
    _Static_assert(sizeof reference == sizeof known, "a reference fits in a map");
    if (known) {
        memcpy(&reference, &known, sizeof known);
        return reference;
    }
    char name[NAME_BYTES];
    if (!read_identifier(key, false, name))
        return reference;
    reference.role = is_copy_of_out(name) ? HT_ROLE_BOOKKEEPING : HT_ROLE_PLAIN;
    reference.is_incidental = is_among(name, incidental, HT_COUNT(incidental)) || is_another_name_of_out(name);
    enum verdict verdict = names.prefers_out && strcmp(name, "Out") == 0 ? NAME : judge(key, role);
    if (verdict == DOUBTFUL &&
        (role == HT_ROLE_DEFAULTS || ht_scratch_get(&names.typed, ht_hash_bytes(name, strlen(name)) | 1)))
        verdict = NAME;
    file = file ? file : names.main_file;
    if (verdict == DOUBTFUL && file) {
        reference.label = ht_graph_label((struct ht_label){kind, ht_string_text(key), names.main_file, file});
    } else if (verdict == NAME) {
        reference.label = ht_named_label(kind, name);
        memcpy(&known, &reference, sizeof known);
        ht_scratch_put(&names.references, id, known);
    }
    return reference;
}

uint32_t ht_context_label(const void *variable) {
    char name[NAME_BYTES];
    bool has_name = read_identifier(ht_body_pointer(variable, HT_PYTHON_VARIABLE_NAME), true, name);
    return ht_named_label(HT_LABEL_CONTEXT_VARIABLE, has_name ? name : "");
}
