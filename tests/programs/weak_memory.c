// Runs the ledger's own lock-free functions under a model checker; see tests/libraries/weak_memory. Each scenario
// prints how many executions there were, and how many went wrong. With ALL_RELAXED every order is ignored, and some
// must.
#include "arch/arch.h"
#include "program.h"

void model_explore(void scenario(void));
void model_declare(const void *place, uint64_t value);
void model_start(void body(void));
void model_join_all(void);
uint64_t model_load(const void *place, int order);
void model_store(void *place, uint64_t value, int order);
uint64_t model_add(void *place, uint64_t amount, int order);
uint64_t model_compare_exchange(void *place, uint64_t expected, uint64_t value, int order, int other_order);
void model_fence(int order);

#ifdef ALL_RELAXED
#define ORDER(order) __ATOMIC_RELAXED
#else
#define ORDER(order) (order)
#endif

// NOLINTBEGIN(bugprone-reserved-identifier)
// A store goes to real memory too, since a word's only writer reads it plainly.
#define __atomic_store_n(place, value, order) model_store(place, (uint64_t)(*(place) = (value)), ORDER(order))
#define __atomic_load_n(place, order) ((__typeof__(*(place)))model_load(place, ORDER(order)))
#define __atomic_add_fetch(place, amount, order) model_add(place, (uint64_t)(amount), ORDER(order))
#define __atomic_compare_exchange_n(place, expected, value, is_weak, order, other_order)                               \
    compare_exchange(place, (uint64_t *)(expected), (uint64_t)(value), ORDER(order), ORDER(other_order))
#define __atomic_thread_fence(order) model_fence(ORDER(order))
// The gate's compiler barrier acts as a full one when the closer calls membarrier.
#define __atomic_signal_fence(order) model_fence(ORDER(order))
// NOLINTEND(bugprone-reserved-identifier)
#define ht_add_alone(place, amount) ht_store(*(place), *(place) + (amount))

static bool compare_exchange(void *place, uint64_t *expected, uint64_t value, int order, int other_order) {
    uint64_t wanted = *expected;
    *expected = model_compare_exchange(place, wanted, value, order, other_order);
    return *expected == wanted;
}

#include "agent/threads/gate.h"
#include "ledger/large_blocks.h"
#include "ledger/row_counts.h"

static size_t executions, failures;

static void expect(bool holds) {
    executions++;
    failures += !holds;
}

static void declare_words(const void *start, size_t size) {
    const uint64_t *words = start;
    for (size_t i = 0; i < size / sizeof *words; i++)
        model_declare(&words[i], words[i]);
}

// A row had 100 bytes in one block at the latest peak, and has yet to hear of that peak.
enum { PEAK = 500 };
static struct ht_ledger_row row;

static void declare_row(void) {
    row = (struct ht_ledger_row){.epoch = PEAK - 1, .live = {100, 1}, .saved = {7, 7}};
    declare_words(&row, sizeof row);
}

static bool row_has_its_share_of_the_peak(void) {
    struct ht_ledger_row copy = ht_row_read(&row);
    return ht_tally_equals(copy.epoch == PEAK ? copy.saved : copy.live, (struct ht_tally){100, 1});
}

static void free_in_own_row(void) {
    ht_row_change_alone(&row, PEAK, -60, 0);
    ht_row_change_alone(&row, PEAK, -40, -1);
}

static void free_in_remote_row(void) {
    ht_row_change_together(&row, PEAK, (struct ht_tally){-30, -1});
}

static void read_row(void) {
    expect(row_has_its_share_of_the_peak());
}

static void own_row(void) {
    declare_row();
    model_start(free_in_own_row);
    model_start(read_row);
    model_join_all();
}

static void remote_row(void) {
    declare_row();
    model_start(free_in_remote_row);
    model_start(read_row);
    model_join_all();
}

static void two_remote_frees(void) {
    declare_row();
    model_start(free_in_remote_row);
    model_start(free_in_remote_row);
    model_join_all();
    expect(row_has_its_share_of_the_peak() && ht_load(row.live.bytes) == 40);
}

static struct ht_ledger_large_block entry;

static void hand_entry_on(void) {
    ht_large_entry_empty(&entry);
    ht_large_entry_fill(&entry, (struct ht_ledger_large_block){2, 2, 2});
}

static void read_entry(void) {
    struct ht_ledger_large_block block;
    expect(!ht_large_entry_read(&entry, &block) || (block.size == block.address && block.row == block.address));
}

static void large_block(void) {
    entry = (struct ht_ledger_large_block){1, 1, 1};
    declare_words(&entry, sizeof entry);
    model_start(hand_entry_on);
    model_start(read_entry);
    model_join_all();
}

static struct ht_thread thread;
static uint8_t gate;
static bool is_inside, seems_empty;

static void step_inside(void) {
    is_inside = ht_step_inside(&thread, &gate, HT_GATE_OPEN);
}

// As ht_gate_close does.
static void close_gate(void) {
    ht_release(gate, HT_GATE_CLOSED);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    seems_empty = !ht_acquire(thread.is_inside);
}

static void closing_gate(void) {
    model_declare(&gate, HT_GATE_OPEN);
    model_declare(&thread.is_inside, false);
    model_start(step_inside);
    model_start(close_gate);
    model_join_all();
    expect(!is_inside || !seems_empty);
}

int main(void) {
    static const struct scenario scenarios[] = {SCENARIO(own_row), SCENARIO(remote_row), SCENARIO(two_remote_frees),
                                                SCENARIO(large_block), SCENARIO(closing_gate)};
    for (const struct scenario *scenario = scenarios; scenario < scenarios + COUNT(scenarios); scenario++) {
        executions = failures = 0;
        model_explore(scenario->run);
        printf("%s %zu %zu\n", scenario->name, executions, failures);
    }
    return 0;
}
