// Three instances of one template hold 60 MiB. clang -O2 gives part of the loop in `burn` line 0.
#include <cmath>
#include <cstdio>
#include <vector>

namespace {
template <class T> __attribute__((noinline)) std::vector<T> filled(size_t bytes) {
    return std::vector<T>(bytes / sizeof(T));
}

template <int N> __attribute__((noinline)) double burn(long steps) {
    double sum = 0;
    for (long i = 1; i < steps; i++)
        sum += std::sqrt((double)i * N) / (sum + 1);
    return sum;
}
} // namespace

int main(int count, char ** /*words*/) {
    const auto ints = filled<int>(10 << 20);
    const auto longs = filled<long>(20 << 20);
    const auto chars = filled<char>(30 << 20);
    const double sum = burn<1>(count * 10000000L) + burn<2>(count * 20000000L);
    printf("%f %zu\n", sum, ints.size() + longs.size() + chars.size());
}
