#include "recorder/attach/remote_call.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include "ledger/attach.h"

HT_DEFINE_REMOTE_CALL_STUB();

#define BOX(call, field) ((call)->box + offsetof(struct ht_remote_call_box, field))

static uint64_t bit_of(int signal_number) {
    return (uint64_t)1 << (signal_number - 1);
}

// A fault that is blocked kills. glibc's signal for changing user ids must reach a thread that loads a library, since
// the sender holds a lock that dlopen needs. Later it must not: the agent's timers use it, and the end of any handler
// wipes what the kernel keeps of an interrupted sleep.
static uint64_t signals_to_block(bool is_agent_loaded) {
    enum { SET_IDS_SIGNAL = HT_INJECTED_CALL_SIGNAL + 1 };
    return ~(bit_of(SIGSEGV) | bit_of(SIGBUS) | bit_of(SIGILL) | bit_of(SIGFPE) | bit_of(SIGTRAP) | bit_of(SIGSYS) |
             bit_of(HT_REMOTE_CALL_PAUSE_SIGNAL) | (is_agent_loaded ? 0 : bit_of(SET_IDS_SIGNAL)));
}

static bool set_mask(const struct ht_remote_call *call, uint64_t mask) {
    return !ptrace(PTRACE_SETSIGMASK, call->stop->tid, sizeof mask, &mask);
}

void ht_remote_call_note_agent(const struct ht_remote_call *call) {
    set_mask(call, signals_to_block(true));
}

// Only ptrace is sure to be allowed to write to code. The bytes are the same each time, so a thread may be among them.
static bool write_stub(const struct ht_remote_call *call) {
    for (size_t at = 0; at < HT_STUB_BYTES; at += sizeof(long)) {
        long word = 0;
        memcpy(&word, ht_stub_start + at, ht_min(sizeof word, HT_STUB_BYTES - at));
        if (ptrace(PTRACE_POKETEXT, call->stop->tid, call->stub + at, word))
            return false;
    }
    return true;
}

static bool has_taken_request(const struct ht_remote_call *call) {
    uint64_t function = 0;
    return !call->box || !ht_remote_read(call->memory, BOX(call, function), &function, sizeof function) || !function;
}

enum arrival { ENDED, SIGNALLED_FIRST, PAUSED, DONE };

// Lets the thread run, with any signals of the program's that it may take, until the stub stops for us.
static enum arrival run(const struct ht_remote_call *call, ht_thread_registers *registers) {
    int tid = call->stop->tid, signal_number = 0;
    bool is_job_stop; // The kernel stops the thread again when it is released.
    while (!ptrace(PTRACE_CONT, tid, NULL, (long)signal_number) &&
           ht_wait_for_stop(tid, &signal_number, &is_job_stop, registers)) {
        size_t offset = ht_register_pc(registers) - call->stub;
        if (signal_number && offset < ht_stub_offset(ht_stub_masked)) {
            call->stop->signal = signal_number;
            return SIGNALLED_FIRST;
        }
        bool is_done = offset == ht_stub_offset(ht_stub_done);
        if (signal_number == HT_REMOTE_CALL_PAUSE_SIGNAL &&
            (is_done || (offset == ht_stub_offset(ht_stub_paused) && has_taken_request(call)))) {
            waitpid(tid, NULL, __WALL | WNOHANG); // Now the signal is dropped even if we die.
            return is_done ? DONE : PAUSED;
        }
    }
    return ENDED;
}

// With the stub's own way home, a signal that came meanwhile could not interrupt the system call as it should.
static bool restore_mask(const struct ht_remote_call *call) {
    struct ht_remote_call_frame frame;
    return ht_remote_read(call->memory, call->frame, &frame, sizeof frame) && set_mask(call, frame.home_mask);
}

enum ht_entry ht_remote_call_begin(struct ht_remote_call *call, struct ht_stop *stop,
                                   const struct ht_runtime *runtime) {
    *call = (struct ht_remote_call){stop, runtime->libc.memory, runtime->stub_place,
                                    ht_remote_call_frame_place(&stop->registers)};
    struct ht_remote_call_frame frame = ht_remote_call_frame_for(&stop->registers);
    ht_thread_registers registers = stop->registers;
    ht_registers_enter(&registers, call->stub);
    frame.visit_mask = signals_to_block(runtime->agent.hashes);
    frame.errno_location = ht_loaded_symbol(&runtime->libc, "__errno_location").start;
    // The frame is first, since it cannot be written if the process has become another program.
    if (!frame.errno_location || !ht_remote_write(call->memory, call->frame, &frame, sizeof frame) ||
        !write_stub(call) || !ht_set_registers(stop->tid, &registers))
        return HT_ENTRY_PUT_OFF;
    ht_prepare_way_home(&stop->registers);
    switch (run(call, &registers)) {
    case PAUSED:
        call->box = ht_remote_call_box_of(&registers);
        return HT_ENTRY_MADE;
    case SIGNALLED_FIRST:
        return HT_ENTRY_PUT_OFF;
    case DONE:
        return restore_mask(call) ? HT_ENTRY_NO_MEMORY : HT_ENTRY_ENDED;
    default:
        return HT_ENTRY_ENDED;
    }
}

uintptr_t ht_remote_call_copy_in(const struct ht_remote_call *call, const void *bytes, size_t length) {
    bool fits = length <= sizeof(((struct ht_remote_call_box *)NULL)->data);
    return fits && ht_remote_write(call->memory, BOX(call, data), bytes, length) ? BOX(call, data) : 0;
}

static uint64_t call_function(const struct ht_remote_call *call, uint64_t function, uint64_t first, uint64_t second,
                              uintptr_t result_place) {
    uint64_t words[] = {first, second, result_place}, result = 0;
    ht_thread_registers registers;
    if (function && ht_remote_write(call->memory, BOX(call, arguments), words, sizeof words) &&
        ht_remote_write(call->memory, BOX(call, function), &function, sizeof function) &&
        run(call, &registers) == PAUSED)
        ht_remote_read(call->memory, result_place, &result, sizeof result);
    return result;
}

uint64_t ht_remote_call_run(const struct ht_remote_call *call, uintptr_t function, uint64_t first, uint64_t second) {
    return call_function(call, function, first, second, BOX(call, result));
}

int ht_remote_call_run_for_descriptor(const struct ht_remote_call *call, uintptr_t function, uint64_t first,
                                      uint64_t second) {
    return (int)call_function(call, function, first, second, BOX(call, descriptor));
}

bool ht_remote_call_end(const struct ht_remote_call *call) {
    ht_thread_registers registers;
    enum arrival arrival;
    while ((arrival = run(call, &registers)) == PAUSED)
        continue;
    return arrival == DONE && restore_mask(call);
}
