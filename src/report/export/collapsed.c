// One line for each stack, as flame graph tools read it.
#include "base/text.h"
#include "report/encoding/digits.h"
#include "report/export/stack_list.h"
#include "report/export/writers.h"
#include "report/wording.h"

struct label {
    char *text;
    uint32_t key;
};

static int alphabetically(const void *a, const void *b) {
    return strcmp(((const struct label *)a)->text, ((const struct label *)b)->text);
}

// Keys the tree by indexes into its sorted labels. That merges places which read alike, as in two __init__.py files.
static ht_texts key_by_labels(struct ht_stack_list *list) {
    const struct ht_places *places = &list->answer.stacks.places;
    size_t count = list->places.count;
    ht_auto_free struct label *labels = ht_new(struct label, count);
    for (uint32_t key = 0; key < count; key++) {
        ht_auto_free char *text = ht_place_label(places, ht_place_at(places, list->places.items[key]));
        labels[key] = (struct label){ht_text_for_collapsed(text), key};
    }
    qsort(labels, count, sizeof *labels, alphabetically);
    ht_texts distinct = {0};
    ht_auto_free uint32_t *new_keys = ht_new(uint32_t, count);
    for (const struct label *label = labels; label < labels + count; label++) {
        if (distinct.count && strcmp(distinct.items[distinct.count - 1], label->text) == 0)
            free(label->text);
        else
            ht_vector_push(&distinct, label->text);
        new_keys[label->key] = (uint32_t)distinct.count - 1;
    }
    if (distinct.count < count)
        ht_tree_relabel(&list->tree, new_keys);
    else
        for (size_t branch = 1; branch < list->tree.count; branch++)
            list->tree.items[branch].key = new_keys[list->tree.items[branch].key];
    return distinct;
}

void ht_write_collapsed(FILE *out, const struct ht_query *query) {
    HT_AUTO_STACK_LIST struct ht_stack_list list;
    ht_stack_list_init(&list, query);
    ht_auto_vector ht_texts labels = key_by_labels(&list);
    while (!ferror_unlocked(out) && ht_next_stack(&list, labels.items, ";")) {
        if (list.amount.tally.value <= 0)
            continue;
        fwrite_unlocked(list.text, 1, list.length, out);
        putc_unlocked(' ', out);
        ht_write_digits(out, list.amount.tally.value);
        putc_unlocked('\n', out);
    }
    ht_vector_each (label, &labels)
        free((char *)*label);
}
