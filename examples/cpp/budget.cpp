// Checks that one piece of work stays within a memory budget.
#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

#include <heaptide.h>

namespace {

template <typename Work> std::uint64_t peak_bytes_of(Work work) {
    heaptide_measure *measure = nullptr;
    heaptide_error error;
    if (heaptide_measure_begin(nullptr, &measure, &error) != HEAPTIDE_OK)
        throw std::runtime_error(error.message);
    const std::unique_ptr<heaptide_measure, void (*)(heaptide_measure *)> owner(measure, heaptide_measure_destroy);
    work();
    struct heaptide_measure_stats stats = {}; // As with stat, the function hides the plain name.
    stats.struct_size = sizeof stats;
    heaptide_measure_stats(measure, &stats);
    return stats.peak_bytes;
}

} // namespace

int main() try {
    std::vector<double> prices;
    const std::uint64_t peak_bytes = peak_bytes_of([&] { prices.resize(1000000); });
    std::cout << "the prices took " << peak_bytes << " bytes\n";
    return peak_bytes <= 10000000 ? 0 : 1;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 2;
}
