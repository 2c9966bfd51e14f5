// A real C++ program at work, with deep and varied stacks: clang++ -std=c++17 -O1 -c compile_me.cpp -o /dev/null
#include <algorithm>
#include <map>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

// NOLINTNEXTLINE(misc-use-internal-linkage): the compiler must not be able to drop it.
std::string summarize(const std::vector<std::string> &words) {
    std::unordered_map<std::string, int> counts;
    for (const auto &word : words)
        counts[word]++;
    std::map<int, std::vector<std::string>> by_count;
    for (const auto &[word, count] : counts)
        by_count[count].push_back(word);
    std::ostringstream out;
    for (auto &[count, group] : by_count) {
        std::stable_sort(group.begin(), group.end());
        for (const auto &word : group)
            out << count << ' ' << word << '\n';
    }
    return out.str();
}
