// Interrupts the hooks at each of their instructions in turn, by the processor's trap flag.
#include <link.h>
#include <setjmp.h>
#include <sys/time.h>
#include <ucontext.h>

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

static sigjmp_buf landing;
static uintptr_t agent_start, agent_end;
static volatile long jump_at_step, jumps;

static int find_agent(struct dl_phdr_info *module, __attribute__((unused)) size_t size,
                      __attribute__((unused)) void *unused) {
    for (size_t i = 0; strstr(module->dlpi_name, "libheaptide") && i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_flags & PF_X && module->dlpi_phdr[i].p_type == PT_LOAD) {
            agent_start = module->dlpi_addr + module->dlpi_phdr[i].p_vaddr;
            agent_end = agent_start + module->dlpi_phdr[i].p_memsz;
        }
    return 0;
}

// Stands in for SIGALRM, so it waits where that is blocked. The allocator itself could not bear a jump.
static void jump_if_due(__attribute__((unused)) int number, __attribute__((unused)) siginfo_t *info, void *context) {
    const ucontext_t *interrupted = context;
    uintptr_t pc = (uintptr_t)PROGRAM_COUNTER(interrupted);
    if (pc < agent_start || pc >= agent_end || sigismember(&interrupted->uc_sigmask, SIGALRM) || ++steps < jump_at_step)
        return;
    jumps++;
    siglongjmp(landing, 1);
}

STEP void cut_short(void) {
    churn(1, 300 * KIB);
    munmap(map_anonymous(PAGE), PAGE);
}

STEP void after_jump(void) {
    keep(malloc(256 * KIB));
}

STEP void other_thread(void) {
    after_jump();
    map_anonymous(PAGE);
}

static void *run_other_thread(void *unused) {
    other_thread();
    return unused;
}

// Jumps out of every `amount`th instruction in turn, and allocates after each jump. Prints how many there were.
static void jumps_out(void) {
    dl_iterate_phdr(find_agent, NULL);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = jump_if_due, .sa_flags = SA_SIGINFO}, NULL);
    cut_short();
    for (jump_at_step = 1;; jump_at_step += (long)amount) {
        steps = 0;
        if (!sigsetjmp(landing, true)) {
            set_trap_flag(true);
            cut_short();
            set_trap_flag(false);
            break;
        }
        after_jump();
    }
    join_thread(start_thread(run_other_thread, NULL));
    printf("%ld\n", jumps);
}

static void jump_within_handler(__attribute__((unused)) int number) {
    jmp_buf inner;
    if (!setjmp(inner))
        longjmp(inner, 1);
    // It must not enter the hook that it has interrupted.
    munmap(map_anonymous(PAGE), PAGE);
    jumps++;
}

static void jump_out_of_handler(__attribute__((unused)) int number) {
    jumps++;
    siglongjmp(landing, 1);
}

static void start_alarms(void (*handler)(int)) {
    static char stack[32 * KIB];
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
}

// Prints how many pages it mapped.
STEP void jumps_within(void) {
    size_t pages = 0;
    for (start_alarms(jump_within_handler); (size_t)jumps < amount; pages++)
        munmap(map_anonymous(PAGE), PAGE);
    signal(SIGALRM, SIG_IGN);
    printf("%zu\n", pages);
}

static void timeouts(void) {
    if (!sigsetjmp(landing, true))
        start_alarms(jump_out_of_handler);
    while ((size_t)jumps < amount)
        munmap(map_anonymous(PAGE), PAGE);
    signal(SIGALRM, SIG_IGN);
    after_jump();
    join_thread(start_thread(run_other_thread, NULL));
}

MAIN(SCENARIO(remote_free), SCENARIO(jumps_out), SCENARIO(jumps_within), SCENARIO(timeouts))
