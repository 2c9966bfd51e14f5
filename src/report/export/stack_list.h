// What the exports that list every stack start from.
#pragma once

#include "profile/query.h"
#include "profile/tree.h"

// Spells out each stack that has a value, in the order of ht_tree_in_order.
struct ht_stack_list {
    struct ht_answer answer;
    ht_tree tree;  // Its keys are indexes into `places`. It may be changed until the first stack is asked for.
    ht_ids places; // Only the places that the stacks show.
    ht_ids order;
    size_t next;
    size_t *lengths;  // For each branch on the way to the present one, that of its text.
    ht_buffer buffer; // A separator before each word.
    // The present stack, root first. Its text has no terminator.
    const char *text;
    size_t length;
    struct ht_amount amount;
};

void ht_stack_list_init(struct ht_stack_list *list, const struct ht_query *query);
void ht_stack_list_deinit(struct ht_stack_list *list);

#define HT_AUTO_STACK_LIST __attribute__((cleanup(ht_stack_list_deinit)))

// False after the last. `words` has one for each key, or is NULL to write the keys as numbers.
bool ht_next_stack(struct ht_stack_list *list, const char *const *words, const char *separator);
