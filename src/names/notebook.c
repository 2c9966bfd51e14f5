#include "names/notebook.h"

#include "names/interner.h"
#include "symbols/source_text.h"

enum { MOST_HELD_BYTES = 16 << 20 };

struct ht_notebook_cell {
    uint32_t name;
    HT_VECTOR(char *) lines;
};

void ht_notebook_free(struct ht_notebook *notebook) {
    ht_vector_each (cell, &notebook->cells) {
        ht_vector_each (line, &cell->lines)
            free(*line);
        ht_vector_free(&cell->lines);
    }
    ht_vector_free(&notebook->cells);
    ht_map_free(&notebook->ids);
}

// 0 if the interner has no room for it.
static uint32_t string_for(struct ht_interner *interner, const char *text) {
    uint32_t string = ht_interner_string(interner, text);
    return strcmp(ht_capture_string(interner->capture, string), text) == 0 ? string : 0;
}

bool ht_notebook_add_cell(struct ht_interner *interner, const char *path, uint32_t number) {
    struct ht_notebook *notebook = &interner->notebook;
    if (notebook->held_bytes >= MOST_HELD_BYTES)
        return false;
    ht_auto_free char *words = ht_format("%s/In[%u]", path, number);
    uint32_t file = string_for(interner, path), name = file ? string_for(interner, words) : 0;
    if (!name || ht_map_get(&notebook->ids, name))
        return false;
    uint32_t known = ht_map_get(&notebook->ids, file);
    uint32_t index = known ? known : (uint32_t)ht_vector_push(&notebook->cells, (struct ht_notebook_cell){0}) + 1;
    *ht_map_insert(&notebook->ids, file) = index;
    *ht_map_insert(&notebook->ids, name) = index;
    notebook->cells.items[index - 1].name = name;
    notebook->held_bytes += sizeof(struct ht_notebook_cell) + strlen(path) + strlen(words);
    notebook->named_symbols = 0;
    return !known && interner->resolver && interner->resolver->lines;
}

bool ht_notebook_add_line(struct ht_notebook *notebook, const char *line) {
    if (notebook->held_bytes >= MOST_HELD_BYTES)
        return false;
    ht_vector_push(&notebook->cells.items[notebook->cells.count - 1].lines, ht_copy_text(line));
    notebook->held_bytes += sizeof(char *) + strlen(line) + 1;
    return true;
}

static const struct ht_notebook_cell *cell_of(const struct ht_notebook *notebook, uint32_t file) {
    uint32_t index = notebook->cells.count && file ? ht_map_get(&notebook->ids, file) : 0;
    return index ? &notebook->cells.items[index - 1] : NULL;
}

uint32_t ht_notebook_name(const struct ht_notebook *notebook, uint32_t file) {
    const struct ht_notebook_cell *cell = cell_of(notebook, file);
    return cell ? cell->name : 0;
}

static uint32_t source_of(struct ht_interner *interner, const struct ht_notebook_cell *cell, uint32_t line) {
    if (!line || line > cell->lines.count)
        return 0;
    const char *text = cell->lines.items[line - 1];
    return string_for(interner, ht_keep_source_line((const uint8_t *)text, strlen(text), HT_SYNTAX_PYTHON).text);
}

void ht_notebook_name_symbols(struct ht_interner *interner) {
    struct ht_notebook *notebook = &interner->notebook;
    for (; notebook->cells.count && notebook->named_symbols < interner->capture->symbols.count;
         notebook->named_symbols++) {
        struct ht_symbol *symbol = &interner->capture->symbols.items[notebook->named_symbols];
        const struct ht_notebook_cell *cell = cell_of(notebook, symbol->file);
        if (!cell || (symbol->file == cell->name && symbol->source))
            continue;
        symbol->file = cell->name;
        symbol->source = source_of(interner, cell, symbol->line);
        ht_writer_touch(interner->writer, HT_TABLE_SYMBOLS, (uint32_t)notebook->named_symbols);
    }
}
