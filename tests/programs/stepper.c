// Interrupts the hooks at each of their instructions in turn, by the processor's trap flag.
#include "burn.h"
#include "ledger/ledger.h"

static const struct ht_ledger_header *ledger;
static const struct ht_ledger_row *remote_row;
static int64_t share_at_peak, wrong_steps;

// The row in which other threads have freed the one block of `size` bytes.
static void find_remote_row(size_t size) {
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    for (char line[512]; !ledger && fgets(line, sizeof line, maps);)
        if (strstr(line, "heaptide-ledger"))
            ledger = (const void *)strtoul(line, NULL, 16);
    CHECK(fclose(maps) == 0 && ledger);
    const struct ht_ledger_row *rows = (const void *)ledger;
    for (size_t id = 0; id < ledger->used_bytes / sizeof *rows; id++)
        if (rows[id].key.slot == HT_SLOT_REMOTE && rows[id].live.bytes == -(int64_t)size)
            remote_row = &rows[id];
    CHECK(remote_row);
}

// What the recorder would read if the process died here.
static void check_share_of_peak(__attribute__((unused)) int number) {
    steps++;
    wrong_steps +=
        (remote_row->epoch == ledger->peak_bytes ? remote_row->saved : remote_row->live).bytes != share_at_peak;
}

static void *blocks[2];

static void *allocate_blocks(void *unused) {
    for (volatile size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = hold(MIB);
    return unused;
}

// Frees another thread's block just after a new peak. Prints the steps, and at how many of them the peak was wrong.
static void remote_free(void) {
    hold(MIB);
    join_thread(start_thread(allocate_blocks, NULL));
    free(blocks[0]);
    find_remote_row(MIB);
    hold(8 * MIB);
    share_at_peak = remote_row->live.bytes;
    signal(SIGTRAP, check_share_of_peak);
    set_trap_flag(true);
    free(blocks[1]);
    set_trap_flag(false);
    CHECK(remote_row->live.bytes == 2 * share_at_peak);
    printf("%ld %ld\n", steps, wrong_steps);
}

MAIN(SCENARIO(remote_free))
