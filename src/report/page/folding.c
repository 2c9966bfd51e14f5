#include "report/page/folding.h"
#include "base/hash.h"

// A cell is a branch for one thread of one process, so there is room for several of each.
enum { CELLS_FOR_EACH_BRANCH = 6 };

static ht_tree weighed_tree(const struct ht_page_side *side, const struct ht_tally *weights, enum ht_frames frames,
                            uint32_t **of_rows) {
    // A view of time has no variance to work out.
    struct ht_profile profile = {side->capture, HT_VIEW_CPU, (struct ht_tally *)weights};
    *of_rows = ht_new(uint32_t, side->capture->rows.count);
    return ht_tree_of(&profile, &side->stacks[frames], *of_rows);
}

// Adds the base's stacks to the new capture's tree.
static void add_base_tree(struct ht_forest_tree *tree, const struct ht_page_side *base, const ht_tree *base_tree) {
    ht_auto_map struct ht_map children = {0};
    for (uint32_t id = 1; id < tree->branches.count; id++)
        *ht_map_insert(&children, ht_pair(tree->branches.items[id].parent, tree->branches.items[id].key)) = id;
    ht_auto_free uint32_t *new_ids = ht_new(uint32_t, base_tree->count);
    for (size_t id = 1; id < base_tree->count; id++) {
        struct ht_branch branch = {new_ids[base_tree->items[id].parent], base->shared_places[base_tree->items[id].key]};
        uint32_t *child = ht_map_insert(&children, ht_pair(branch.parent, branch.key));
        if (!*child)
            *child = (uint32_t)ht_vector_push(&tree->branches, branch);
        new_ids[id] = *child;
        ht_amount_add(&tree->branches.items[*child].own, base_tree->items[id].own);
    }
    for (size_t row = 1; row < base->capture->rows.count; row++)
        tree->of_rows[HT_SIDE_BASE][row] = new_ids[tree->of_rows[HT_SIDE_BASE][row]];
}

void ht_forest_init(struct ht_forest *forest, const struct ht_page_model *model) {
    *forest = (struct ht_forest){0};
    for (size_t index = 0; index < model->side_count; index++) {
        const struct ht_page_side *side = &model->sides[index];
        ht_auto_free struct ht_tally *weights = ht_new(struct ht_tally, side->capture->rows.count);
        for (size_t row = 1; row < side->capture->rows.count; row++)
            weights[row].value = side->weights[row];
        for (enum ht_frames frames = 0; frames < HT_FRAMES_COUNT; frames++) {
            struct ht_forest_tree *tree = &forest->trees[frames];
            ht_tree branches = weighed_tree(side, weights, frames, &tree->of_rows[index]);
            if (index == HT_SIDE_NEW) {
                tree->branches = branches;
            } else {
                add_base_tree(tree, side, &branches);
                ht_vector_free(&branches);
            }
        }
    }
    for (struct ht_forest_tree *tree = forest->trees; tree < forest->trees + HT_FRAMES_COUNT; tree++) {
        tree->weights = ht_new(int64_t, tree->branches.count);
        for (size_t id = tree->branches.count; id-- > 1;) {
            tree->weights[id] += tree->branches.items[id].own.tally.value;
            tree->weights[tree->branches.items[id].parent] += tree->weights[id];
        }
    }
}

void ht_forest_deinit(struct ht_forest *forest) {
    for (struct ht_forest_tree *tree = forest->trees; tree < forest->trees + HT_FRAMES_COUNT; tree++) {
        ht_vector_free(&tree->branches);
        free(tree->weights);
        for (size_t side = 0; side < HT_MOST_SIDES; side++)
            free(tree->of_rows[side]);
    }
}

// Writes a tree with up to `most` of the branches. Returns where each of them went, for the caller to free.
static uint32_t *write_pruned(const struct ht_forest_tree *tree, const char *name, size_t most,
                              struct ht_labels *labels, ht_bundle *bundle) {
    // A parent is no lighter than its child and comes before it, so it is kept if the child is.
    ht_auto_free bool *is_kept = ht_mark_heaviest(tree->weights, tree->branches.count, most);
    is_kept[0] = true;
    uint32_t *new_ids = ht_new(uint32_t, tree->branches.count), count = 1;
    ht_auto_free uint32_t *folds = ht_new(uint32_t, tree->branches.count);
    struct ht_bundle_run *parents = ht_bundle_add(bundle, "tree.%s.parent", name);
    struct ht_bundle_run *keys = ht_bundle_add(bundle, "tree.%s.label", name);
    ht_bundle_put_step(parents, 0);
    ht_bundle_put(keys, 0);
    for (size_t id = 1; id < tree->branches.count; id++) {
        const struct ht_branch *branch = &tree->branches.items[id];
        if (!is_kept[id] && (!is_kept[branch->parent] || folds[branch->parent])) {
            new_ids[id] = is_kept[branch->parent] ? folds[branch->parent] : new_ids[branch->parent];
            continue;
        }
        new_ids[id] = count++;
        if (!is_kept[id])
            folds[branch->parent] = new_ids[id];
        ht_bundle_put_step(parents, new_ids[branch->parent]);
        ht_bundle_put(keys, is_kept[id] ? ht_label_of(labels, branch->key, HT_BY_LINE) : HT_LABEL_FOLDED);
    }
    return new_ids;
}

struct pruning {
    const struct ht_page_model *model;
    const struct ht_forest *forest;
    uint32_t *new_ids[HT_FRAMES_COUNT];
};

static void find_branches(void *context, size_t side, size_t row, struct ht_cell *cell) {
    const struct pruning *pruning = context;
    for (size_t frames = 0; frames < HT_FRAMES_COUNT; frames++)
        cell->keys[frames] = pruning->new_ids[frames][pruning->forest->trees[frames].of_rows[side][row]];
    for (size_t scope = 0; side == HT_SIDE_NEW && scope < HT_COUNT(*pruning->model->leaks_of_rows); scope++)
        cell->keys[HT_KEY_LEAKS + scope] = pruning->model->leaks_of_rows[row][scope];
}

void ht_fold_stacks(const struct ht_forest *forest, struct ht_labels *labels, size_t most, struct ht_cells *cells,
                    ht_bundle *bundle) {
    size_t run_count = bundle->count, label_count = labels->all.count;
    for (size_t branches = most / CELLS_FOR_EACH_BRANCH;; branches /= 2) {
        struct pruning pruning = {labels->model, forest};
        for (size_t frames = 0; frames < HT_FRAMES_COUNT; frames++)
            pruning.new_ids[frames] =
                write_pruned(&forest->trees[frames], ht_frames_names[frames], branches, labels, bundle);
        bool fits = ht_cells_gather(cells, labels->model, find_branches, &pruning, branches ? most : SIZE_MAX);
        for (size_t frames = 0; frames < HT_FRAMES_COUNT; frames++)
            free(pruning.new_ids[frames]);
        if (fits)
            return;
        ht_bundle_cut(bundle, run_count);
        ht_labels_cut(labels, label_count);
    }
}

enum { CELLS_FOR_EACH_PLACE = 12, LEAST_PLACES = 16 };

// The smallest unit first. A light place is folded into the first of them that is heavy.
struct ladder {
    enum ht_grouping units[3];
    size_t count;
};

static const struct ladder owner_ladder = {{HT_BY_LINE, HT_BY_FUNCTION, HT_BY_FILE}, 3};
static const struct ladder leaf_ladder = {{HT_BY_LINE, HT_BY_PACKAGE}, 2};

// Labels the places that are still without one, if their unit is heavy or has a place with a label.
static void label_by(struct ht_labels *labels, const int64_t *weights, enum ht_grouping unit, size_t most,
                     uint32_t *label_ids) {
    size_t count = labels->model->shared_place_count;
    ht_auto_free int64_t *sums = ht_new(int64_t, count);
    for (uint32_t place = 1; place < count; place++)
        if (weights[place])
            sums[ht_labels_leader(labels, place, unit)] += weights[place];
    ht_auto_free bool *is_kept = ht_mark_heaviest(sums, count, most);
    for (uint32_t place = 1; place < count; place++)
        if (label_ids[place])
            is_kept[ht_labels_leader(labels, place, unit)] = true;
    for (uint32_t place = 1; place < count; place++)
        if (weights[place] && !label_ids[place] && is_kept[ht_labels_leader(labels, place, unit)])
            label_ids[place] = ht_label_of(labels, place, unit);
}

// For each shared place its label, or 0 if it is folded altogether. The caller frees it.
static uint32_t *fold_places(struct ht_labels *labels, const int64_t *weights, const struct ladder *ladder,
                             size_t most_lines, size_t most_others) {
    uint32_t *label_ids = ht_new(uint32_t, labels->model->shared_place_count);
    for (size_t step = 0; step < ladder->count; step++)
        label_by(labels, weights, ladder->units[step], step ? most_others : most_lines, label_ids);
    return label_ids;
}

struct ends {
    uint32_t owners[HT_FRAMES_COUNT], leaves[HT_FRAMES_COUNT], callee; // Shared places.
};

// Returns each row's ends. Adds the rows' weights to those of their owners and their leaves.
static struct ends *ends_of(const struct ht_page_side *side, int64_t *as_owner, int64_t *as_leaf) {
    struct ends *ends = ht_new(struct ends, side->capture->rows.count);
    for (size_t row = 1; row < side->capture->rows.count; row++) {
        uint32_t node = side->capture->rows.items[row].node;
        for (size_t frames = 0; frames < HT_FRAMES_COUNT; frames++) {
            ends[row].owners[frames] = side->shared_places[ht_stack_owner(&side->stacks[frames], node)];
            ends[row].leaves[frames] = side->shared_places[ht_stack_leaf(&side->stacks[frames], node)];
            as_owner[ends[row].owners[frames]] += side->weights[row];
            as_leaf[ends[row].leaves[frames]] += side->weights[row];
        }
        ends[row].callee = side->shared_places[ht_stack_callee(&side->stacks[HT_FRAMES_USEFUL], node)];
        as_leaf[ends[row].callee] += side->weights[row];
    }
    return ends;
}

struct folding {
    const struct ht_page_model *model;
    const struct ends *ends[HT_MOST_SIDES];
    const uint32_t *owners, *leaves; // Labels.
};

static void find_ends(void *context, size_t side, size_t row, struct ht_cell *cell) {
    const struct folding *folding = context;
    const struct ends *ends = &folding->ends[side][row];
    const struct ht_row *record = &folding->model->sides[side].capture->rows.items[row];
    cell->allocator = record->allocator;
    cell->size_class = cell->kind == HT_CELL_ESTIMATED ? record->size_class : 0;
    for (size_t frames = 0; frames < HT_FRAMES_COUNT; frames++) {
        uint32_t owner = folding->owners[ends->owners[frames]];
        uint32_t leaf =
            owner && ends->leaves[frames] == ends->owners[frames] ? owner : folding->leaves[ends->leaves[frames]];
        cell->keys[frames] = owner ? owner : HT_LABEL_FOLDED;
        cell->keys[HT_FRAMES_COUNT + frames] = leaf ? leaf : HT_LABEL_FOLDED;
    }
    uint32_t callee =
        ends->callee == ends->owners[HT_FRAMES_USEFUL] ? cell->keys[HT_FRAMES_USEFUL] : folding->leaves[ends->callee];
    cell->keys[HT_KEY_CALLEE] = callee ? callee : HT_LABEL_FOLDED;
}

void ht_fold_owners(struct ht_labels *labels, size_t most, struct ht_cells *cells) {
    const struct ht_page_model *model = labels->model;
    ht_auto_free int64_t *as_owner = ht_new(int64_t, model->shared_place_count);
    ht_auto_free int64_t *as_leaf = ht_new(int64_t, model->shared_place_count);
    ht_auto_free struct ends *new_ends = ends_of(&model->sides[HT_SIDE_NEW], as_owner, as_leaf);
    ht_auto_free struct ends *base_ends =
        model->side_count > 1 ? ends_of(&model->sides[HT_SIDE_BASE], as_owner, as_leaf) : NULL;
    // Owners say more than leaves, so they are the last to give way.
    size_t owner_count = most / CELLS_FOR_EACH_PLACE, leaf_count = owner_count, label_count = labels->all.count;
    for (;;) {
        ht_auto_free uint32_t *owners = fold_places(labels, as_owner, &owner_ladder, owner_count, owner_count);
        ht_auto_free uint32_t *leaves = fold_places(labels, as_leaf, &leaf_ladder, leaf_count, owner_count);
        struct folding folding = {model, {new_ends, base_ends}, owners, leaves};
        if (ht_cells_gather(cells, model, find_ends, &folding, owner_count > LEAST_PLACES ? most : SIZE_MAX))
            return;
        ht_labels_cut(labels, label_count);
        if (leaf_count)
            leaf_count /= 32;
        else
            owner_count /= 2;
    }
}
