#include "recorder/ledger/notebook.h"

#include "ledger/cells.h"
#include "recorder/ledger/stacks.h"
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

// Empty for an id that makes no sense. The caller frees it.
static char *text_at(const struct ht_ledger_memory *memory, uint32_t id) {
    uint64_t offset = (uint64_t)id * HT_LEDGER_WORD;
    char text[HT_LEDGER_TEXT_BYTES];
    uint32_t length;
    bool is_read = ht_ledger_copy(memory, offset, &length, sizeof length) && length <= sizeof text &&
                   ht_ledger_copy(memory, offset + sizeof length, text, length);
    return ht_copy_part(is_read ? text : "", is_read ? length : 0);
}

static void read_lines(struct ht_notebook *notebook, struct ht_notebook_cell *cell,
                       const struct ht_ledger_memory *memory, uint64_t offset, uint32_t count) {
    uint32_t text;
    for (size_t i = 0; i < ht_min(count, (uint32_t)HT_CELL_LINES) && notebook->held_bytes < MOST_HELD_BYTES &&
                       ht_ledger_copy(memory, offset + i * sizeof text, &text, sizeof text);
         i++) {
        char *line = text_at(memory, text);
        ht_vector_push(&cell->lines, line);
        notebook->held_bytes += sizeof(char *) + strlen(line) + 1;
    }
}

// 0 if the catalog has no room for it.
static uint32_t string_for(struct ht_interner *interner, const char *text) {
    uint32_t string = ht_interner_string(interner, text);
    return strcmp(ht_capture_string(interner->capture, string), text) == 0 ? string : 0;
}

static void take_cell(struct ht_interner *interner, const struct ht_ledger_memory *memory, uint32_t id) {
    struct ht_notebook *notebook = &interner->notebook;
    struct ht_ledger_cell record;
    uint64_t offset = (uint64_t)id * HT_LEDGER_WORD;
    if (notebook->held_bytes >= MOST_HELD_BYTES || !ht_ledger_copy(memory, offset, &record, sizeof record))
        return;
    ht_auto_free char *path = text_at(memory, record.file);
    ht_auto_free char *words = ht_format("%s/In[%u]", path, record.number);
    uint32_t file = string_for(interner, path), name = file ? string_for(interner, words) : 0;
    if (!name || ht_map_get(&notebook->ids, name))
        return;
    uint32_t index = ht_map_get(&notebook->ids, file);
    if (!index) {
        index = (uint32_t)ht_vector_push(&notebook->cells, (struct ht_notebook_cell){0}) + 1;
        if (interner->resolver && ht_resolver_reads_source(interner->resolver))
            read_lines(notebook, &notebook->cells.items[index - 1], memory, offset + sizeof record, record.line_count);
    }
    *ht_map_insert(&notebook->ids, file) = index;
    *ht_map_insert(&notebook->ids, name) = index;
    notebook->cells.items[index - 1].name = name;
    notebook->held_bytes += sizeof(struct ht_notebook_cell) + strlen(path) + strlen(words);
    notebook->named_symbols = 0;
}

void ht_notebook_read(struct ht_interner *interner, const struct ht_ledger_memory *memory, uint32_t *newest) {
    ht_auto_vector ht_ids unread = {0};
    struct ht_ledger_cell record;
    uint32_t id = ht_acquire(memory->header->cells); // With the release in agent/stacks/python_cells.c.
    for (; id > *newest && ht_ledger_copy(memory, (uint64_t)id * HT_LEDGER_WORD, &record, sizeof record);
         id = record.previous < id ? record.previous : 0)
        ht_vector_push(&unread, id);
    *newest = unread.count ? unread.items[0] : *newest;
    while (unread.count)
        take_cell(interner, memory, unread.items[--unread.count]);
}

static const struct ht_notebook_cell *cell_of(const struct ht_notebook *notebook, uint32_t file) {
    uint32_t index = notebook->cells.count && file ? ht_map_get(&notebook->ids, file) : 0;
    return index ? &notebook->cells.items[index - 1] : NULL;
}

bool ht_notebook_has(const struct ht_notebook *notebook, uint32_t file) {
    return cell_of(notebook, file);
}

uint32_t ht_notebook_file(const struct ht_notebook *notebook, uint32_t file) {
    const struct ht_notebook_cell *cell = cell_of(notebook, file);
    return cell ? cell->name : file;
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
