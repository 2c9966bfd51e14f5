#include "agent/threads/sampler.h"

#include "agent/core/rlimits.h"
#include "base/hash.h"

// The two functions below stand in for libm, which would add a library to the start of every process.

// For x in (0, 1]; good to 1e-9.
static double natural_log(double x) {
    const double log_of_2 = 0.6931471805599453;
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    int exponent = (int)(bits >> 52) - 1023;
    bits = (bits & (((uint64_t)1 << 52) - 1)) | (uint64_t)1023 << 52;
    memcpy(&x, &bits, sizeof x);
    double ratio = (x - 1) / (x + 1), square = ratio * ratio, sum = 0;
#pragma GCC unroll 9
    for (int odd = 17; odd > 0; odd -= 2)
        sum = sum * square + 1.0 / odd;
    return exponent * log_of_2 + 2 * ratio * sum;
}

// 1 - exp(-x) for x > 0; good to 1e-9 of the result.
static double chance_within(double x) {
    int halvings = 0;
    for (; x > 1.0 / 64; halvings++)
        x /= 2;
    double chance = x * (1 - x * (1.0 / 2) * (1 - x * (1.0 / 3) * (1 - x * (1.0 / 4))));
    while (halvings--)
        chance *= 2 - chance;
    return chance;
}

static uint64_t next_random(void) {
    return ht_hash_mix(ht_tls.random += HT_GOLDEN_RATIO);
}

static uint64_t draw_gap(void) {
    double uniform = (double)(int64_t)((next_random() >> 11) + 1) * 0x1p-53;
    double gap = -natural_log(uniform) * (double)ht_load(ht_settings.sample_bytes);
    return gap > 0 ? (uint64_t)gap : 0;
}

static void set_gap(uint64_t gap) {
    // A thread notices a new recording only when its countdown runs out.
    uint64_t track_above_bytes = ht_load(ht_settings.track_above_bytes),
             longest = ht_min(track_above_bytes, 256 * HT_KIB);
    ht_tls.countdown = ht_min(gap, longest);
    ht_tls.countdown_rest = gap - ht_tls.countdown;
}

// Each thread has its own sequence of draws in each recording.
static void seed_if_due(void) {
    if (ht_likely(ht_tls.recording_number == ht_agent.recording_number))
        return;
    ht_tls.recording_number = ht_agent.recording_number;
    ht_tls.random = ht_hash_mix(ht_settings.seed + ht_hash_word(ht_tls.thread->serial));
    set_gap(draw_gap());
}

uint64_t ht_sampler_random(void) {
    seed_if_due();
    return next_random();
}

static bool exhausts_gap(size_t size) {
    uint64_t gap = ht_tls.countdown + ht_tls.countdown_rest;
    set_gap(size < gap ? gap - size - 1 : draw_gap());
    return size >= gap;
}

// A dormant thread looks this often whether recording has begun at the sample level.
enum { DORMANT_COUNTDOWN = 4096 };

bool ht_sampler_decides_for(size_t size) {
    if (!ht_agent.level) {
        ht_tls.countdown = DORMANT_COUNTDOWN;
        return false;
    }
    if (ht_settings.skips_memory) {
        // The room that a large request leaves is checked by the next one.
        ht_tls.countdown = size < 256 * HT_KIB ? 256 * HT_KIB : 0;
        ht_rlimits_watch(256 * HT_KIB + (ht_tls.countdown ? 0 : size));
        ht_upcall_poll_timers();
        return false;
    }
    seed_if_due();
    ht_rlimits_watch(ht_min(ht_settings.sample_bytes, 256 * HT_KIB));
    return size >= ht_settings.track_above_bytes || exhausts_gap(size);
}

void ht_sampler_passes(size_t size) {
    if (ht_load(ht_agent.gate) == HT_GATE_CLOSED && !ht_tls.is_guarded) {
        ht_tls.countdown = DORMANT_COUNTDOWN;
        ht_tls.recording_number = 0;
        ht_rlimits_give_back_if_due();
    } else if (!ht_sampler_counts_down(size, 0) && ht_tls.recording_number &&
               size < ht_load(ht_settings.track_above_bytes)) {
        exhausts_gap(size);
    }
}

static bool is_certain(size_t size) {
    return ht_settings.level == HT_LEVEL_EXACT || size >= ht_settings.track_above_bytes;
}

struct ht_tally ht_sampler_weight(size_t size) {
    if (is_certain(size))
        return (struct ht_tally){(int64_t)size, HT_ONE_BLOCK};
    double blocks = 1 / chance_within((double)(size + 1) / (double)ht_settings.sample_bytes);
    return (struct ht_tally){(int64_t)(blocks * (double)size + 0.5), (int64_t)(blocks * HT_ONE_BLOCK + 0.5)};
}

uint8_t ht_sampler_size_class(size_t size) {
    enum { LAST_CLASS = 8 };
    return is_certain(size) ? 0 : (uint8_t)ht_min(1 + 2 * size / ht_settings.sample_bytes, LAST_CLASS);
}
