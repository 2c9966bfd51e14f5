// Makes thumbnails of a batch of images. docs/guides/native.md looks at its memory.
#include <cstdio>
#include <vector>

namespace {

struct Image {
    std::vector<char> pixels;
    bool corrupt;
};

std::vector<std::vector<char>> thumbnails;

Image *decode(int number) {
    auto *image = new Image{{}, number % 10 == 0};
    image->pixels.resize(100000);
    return image;
}

void add_thumbnail(int number) {
    Image *image = decode(number);
    if (image->corrupt)
        return;
    thumbnails.emplace_back(image->pixels.begin(), image->pixels.begin() + 4000);
    delete image;
}

} // namespace

int main() {
    for (int number = 0; number < 2000; number++)
        add_thumbnail(number);
    std::printf("%zu thumbnails\n", thumbnails.size());
}
