// The hooks that adapters install. Each is a thunk that adds its own record to the arguments, and jumps to the body for
// its kind of call.
#include "agent/count/fast_path.h"
#include "agent/hooks/adapters.h"

enum { MOST_HOOKS = 256 };

// A thread adds to a pool's count once it has requested this much, from whichever pools.
#define COUNTING_STEP (256 * HT_KIB)

#define PARAMETERS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e
#define ARGUMENTS a, b, c, d, e

struct hook {
    uintptr_t (*body)(PARAMETERS, const struct hook *hook);
    uintptr_t (*original)(PARAMETERS);
    struct ht_hooked_allocator allocator; // Without a pool if the hook is free.
};

static struct hook hooks[MOST_HOOKS];
static __thread size_t uncounted_bytes __attribute__((tls_model("initial-exec")));

// clang-format off
#define SIXTEEN(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) \
                      X(n##8) X(n##9) X(n##a) X(n##b) X(n##c) X(n##d) X(n##e) X(n##f)
#define ALL(X) SIXTEEN(X, 0x0) SIXTEEN(X, 0x1) SIXTEEN(X, 0x2) SIXTEEN(X, 0x3) SIXTEEN(X, 0x4) SIXTEEN(X, 0x5) \
               SIXTEEN(X, 0x6) SIXTEEN(X, 0x7) SIXTEEN(X, 0x8) SIXTEEN(X, 0x9) SIXTEEN(X, 0xa) SIXTEEN(X, 0xb) \
               SIXTEEN(X, 0xc) SIXTEEN(X, 0xd) SIXTEEN(X, 0xe) SIXTEEN(X, 0xf)
#define DEFINE_THUNK(n) static uintptr_t thunk_##n(PARAMETERS) { return hooks[n].body(ARGUMENTS, &hooks[n]); }
#define NAME_THUNK(n) thunk_##n,

ALL(DEFINE_THUNK)
static uintptr_t (*const thunks[MOST_HOOKS])(PARAMETERS) = {ALL(NAME_THUNK)};
// clang-format on

HT_INLINE bool is_skipped(size_t size) {
    uncounted_bytes += size;
    return ht_likely(uncounted_bytes < COUNTING_STEP && ht_sampler_skips(size));
}

bool ht_adapter_wants(size_t size) {
    return !is_skipped(size);
}

void ht_adapter_record(struct ht_hooked_allocator allocator, void *block, size_t size, const void *hook_frame) {
    if (ht_unlikely(uncounted_bytes >= COUNTING_STEP)) {
        ht_pool_count(allocator.pool, (int64_t)(block ? uncounted_bytes : uncounted_bytes - size));
        uncounted_bytes = 0;
    }
    struct ht_thread *thread = ht_enter_fast_path();
    if (thread) {
        ht_record_fast(thread, block, size, allocator.kind, hook_frame, false);
    } else if (ht_enter_for(size)) {
        ht_block_record(block, size, allocator.kind, hook_frame);
        ht_leave();
    }
}

void ht_adapter_end_resizing(struct ht_hooked_allocator allocator, struct ht_resizing *resizing, void *block,
                             size_t size, const void *hook_frame) {
    if (!block && size)
        ht_resizing_undo(resizing);
    else if (block && !is_skipped(size))
        ht_adapter_record(allocator, block, size, hook_frame);
}

static HT_NOINLINE void note_free(uintptr_t block) {
    if (!ht_free_fast((const void *)block))
        ht_block_note_free((const void *)block);
}

// Each body leaves its slow path to a function of its own, so that it needs no frame and ends in a jump.
#define DEFINE_FREE(name, block)                                                                                       \
    static HT_NOINLINE uintptr_t name##_slowly(PARAMETERS, const struct hook *hook) {                                  \
        note_free(block);                                                                                              \
        return hook->original(ARGUMENTS);                                                                              \
    }                                                                                                                  \
    static uintptr_t name(PARAMETERS, const struct hook *hook) {                                                       \
        return ht_unlikely(ht_block_may_be_recorded((const void *)(block))) ? name##_slowly(ARGUMENTS, hook)           \
                                                                            : hook->original(ARGUMENTS);               \
    }

// A product that overflows is harmless, since the allocator refuses it.
#define DEFINE_ALLOCATE(name, size, block)                                                                             \
    static HT_NOINLINE uintptr_t name##_slowly(PARAMETERS, const struct hook *hook) {                                  \
        uintptr_t result = hook->original(ARGUMENTS);                                                                  \
        ht_adapter_record(hook->allocator, (void *)(block), size, HT_CALLER());                                        \
        return result;                                                                                                 \
    }                                                                                                                  \
    static uintptr_t name(PARAMETERS, const struct hook *hook) {                                                       \
        return is_skipped(size) ? hook->original(ARGUMENTS) : name##_slowly(ARGUMENTS, hook);                          \
    }

#define DEFINE_RESIZE(name, old_block, size, block)                                                                    \
    static uintptr_t name(PARAMETERS, const struct hook *hook) {                                                       \
        struct ht_resizing resizing = ht_resizing_begin((const void *)(old_block));                                    \
        uintptr_t result = hook->original(ARGUMENTS);                                                                  \
        ht_adapter_end_resizing(hook->allocator, &resizing, (void *)(block), size, HT_CALLER());                       \
        return result;                                                                                                 \
    }

DEFINE_FREE(free_first, a)
DEFINE_FREE(free_second, b)
DEFINE_RESIZE(resize, a, b, result)
DEFINE_RESIZE(resize_array, a, (b * c), result)
DEFINE_RESIZE(resize_in_place, a, b, result >= b ? a : 0)
DEFINE_RESIZE(resize_second, b, d, result)
DEFINE_ALLOCATE(allocate, a, result)
DEFINE_ALLOCATE(allocate_second, b, result)
DEFINE_ALLOCATE(allocate_array, (a * b), result)
DEFINE_ALLOCATE(allocate_words, (a * sizeof a), result)
DEFINE_ALLOCATE(allocate_in_place, c, (int)result ? 0 : *(const uintptr_t *)a)

// The releases pair with the library's loads of the pointers, so that frees are hooked first.
static uintptr_t call_on_earlier_object(PARAMETERS, const struct hook *hook) {
    enum { POINTERS = 3 };
    uintptr_t *pointers = (uintptr_t *)a;
    if (ht_unlikely(ht_load(pointers[0]) == (uintptr_t)hook[-1].original))
        for (const struct hook *each = hook - POINTERS; each < hook; each++)
            for (size_t i = 0; i < POINTERS; i++)
                if (ht_load(pointers[i]) == (uintptr_t)each->original)
                    ht_release(pointers[i], (uintptr_t)thunks[each - hooks]);
    return hook->original(ARGUMENTS);
}

bool ht_call_hooks_take(struct ht_hooked_allocator allocator, size_t count, size_t *first) {
    size_t end = 0;
    for (*first = 0; end < MOST_HOOKS && end - *first < count; end++)
        *first = hooks[end].allocator.pool ? end + 1 : *first;
    if (end - *first < count)
        return false;
    for (size_t number = *first; number < end; number++)
        hooks[number].allocator = allocator;
    return true;
}

void ht_call_hooks_forget(const struct ht_pool *pool) {
    for (struct hook *hook = hooks; hook < hooks + MOST_HOOKS; hook++)
        if (hook->allocator.pool == pool)
            hook->allocator.pool = NULL;
}

uintptr_t ht_call_hook_set(size_t number, enum ht_call call, uintptr_t original) {
    static uintptr_t (*const bodies[HT_CALL_COUNT])(PARAMETERS, const struct hook *) = {
        [HT_CALL_FREE] = free_first,
        [HT_CALL_FREE_SECOND] = free_second,
        [HT_CALL_RESIZE] = resize,
        [HT_CALL_RESIZE_ARRAY] = resize_array,
        [HT_CALL_RESIZE_IN_PLACE] = resize_in_place,
        [HT_CALL_RESIZE_SECOND] = resize_second,
        [HT_CALL_ALLOCATE] = allocate,
        [HT_CALL_ALLOCATE_SECOND] = allocate_second,
        [HT_CALL_ALLOCATE_ARRAY] = allocate_array,
        [HT_CALL_ALLOCATE_WORDS] = allocate_words,
        [HT_CALL_ALLOCATE_IN_PLACE] = allocate_in_place,
        [HT_CALL_ON_EARLIER_OBJECT] = call_on_earlier_object};
    hooks[number].body = bodies[call];
    hooks[number].original = (uintptr_t (*)(PARAMETERS))original;
    return (uintptr_t)thunks[number];
}
