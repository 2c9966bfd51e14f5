#include "agent/objects/half_made.h"

#include <setjmp.h>
#include <signal.h>

#include "agent/core/system.h"
#include "agent/loader/loader.h"

static jmp_buf landing;
static volatile bool is_trying;

void ht_try_reading(void read(const void *object), const void *object) {
    if (!_setjmp(landing)) {
        is_trying = true;
        read(object);
    }
    is_trying = false;
}

void ht_give_up_reading(int signal_number) {
    if (!is_trying || (signal_number != SIGSEGV && signal_number != SIGBUS))
        return;
    ht_syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){(uint64_t)1 << (signal_number - 1)}, NULL,
               sizeof(uint64_t));
    void (*jump)(jmp_buf, int) = ht_address_in(ht_libc_from(_r_debug.r_map), "_longjmp"); // Not our hook.
    jump(landing, 1);
}
