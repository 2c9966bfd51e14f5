#include "recorder/remote/memory.h"

#include <errno.h>
#include <setjmp.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "stack/unwind.h"

enum { KEPT_PAGES = 61, MOST_READS = 1 << 22, MOST_LOADS = 1 << 15 };

static struct cache {
    int tid, refusal;
    size_t reads, loads;
    jmp_buf *on_failure;
    uintptr_t addresses[KEPT_PAGES]; // 0 for none.
} cache;

static char pages[KEPT_PAGES][HT_LEAST_PAGE_BYTES];

void ht_remote_open(int tid) {
    cache = (struct cache){.tid = tid};
}

int ht_remote_refusal(void) {
    return cache.refusal;
}

static void note_failure(void) {
    if (errno != EFAULT && errno != ESRCH && errno != ENOMEM)
        cache.refusal = errno;
}

uintptr_t ht_remote_robust_list(void) {
    uintptr_t head = 0;
    size_t length;
    if (syscall(SYS_get_robust_list, cache.tid, &head, &length))
        note_failure();
    return head;
}

static const char *page_at(uintptr_t address) {
    size_t index = address / HT_LEAST_PAGE_BYTES % KEPT_PAGES;
    if (!address || address >= HT_USER_ADDRESS_LIMIT)
        return NULL;
    if (cache.addresses[index] == address)
        return pages[index];
    if (cache.refusal || ++cache.loads > MOST_LOADS)
        return NULL;
    struct iovec here = {pages[index], HT_LEAST_PAGE_BYTES}, there = {(void *)address, HT_LEAST_PAGE_BYTES};
    ssize_t length = process_vm_readv(cache.tid, &here, 1, &there, 1, 0);
    if (length < 0)
        note_failure();
    cache.addresses[index] = length == HT_LEAST_PAGE_BYTES ? address : 0;
    return cache.addresses[index] ? pages[index] : NULL;
}

bool ht_remote_write(int memory, uintptr_t address, const void *bytes, size_t length) {
    return pwrite(memory, bytes, length, (off_t)address) == (ssize_t)length;
}

bool ht_remote_read(int memory, uintptr_t address, void *out, size_t size) {
    if (memory != HT_OPEN_THREAD)
        return pread(memory, out, size, (off_t)address) == (ssize_t)size;
    if (++cache.reads > MOST_READS)
        return false;
    for (size_t done = 0; done < size;) {
        size_t offset = (address + done) % HT_LEAST_PAGE_BYTES,
               length = ht_min(size - done, HT_LEAST_PAGE_BYTES - offset);
        const char *page = page_at(address + done - offset);
        if (!page)
            return false;
        memcpy((char *)out + done, page + offset, length);
        done += length;
    }
    return true;
}

bool ht_remote_try(void work(void *context), void *context) {
    jmp_buf on_failure, *outer = cache.on_failure;
    if (setjmp(on_failure)) {
        cache.on_failure = outer;
        return false;
    }
    cache.on_failure = &on_failure;
    work(context);
    cache.on_failure = outer;
    return true;
}

void *ht_peek_bytes(void *out, const void *address, size_t size) {
    HT_ASSERT(cache.on_failure);
    if (!ht_remote_read(HT_OPEN_THREAD, (uintptr_t)address, out, size))
        longjmp(*cache.on_failure, 1);
    return out;
}

bool ht_stack_window_move(struct ht_stack_window *window, uintptr_t address) {
    if (address % sizeof address || !page_at(address & -(uintptr_t)HT_LEAST_PAGE_BYTES))
        return false;
    window->low = address & -(uintptr_t)HT_LEAST_PAGE_BYTES;
    window->high = window->low + HT_LEAST_PAGE_BYTES;
    return true;
}
