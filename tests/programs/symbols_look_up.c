// Usage: symbols_look_up FILE [BUILD_ID]
//
// Runs the symbolizer as addr2line would. For each hexadecimal address on standard input, prints a line with the
// function, file and line of each location, all separated by tabs.
#include <fcntl.h>
#include <stdio.h>

#include "symbols/symbolizer.h"

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    struct ht_symbolizer *symbolizer = ht_symbolizer_create();
    int fd = open(argv[1], O_RDONLY | O_NONBLOCK);
    struct ht_module *module = ht_symbolizer_add(symbolizer, fd, argv[1], argc > 2 ? argv[2] : "");
    ht_auto_vector ht_locations locations = {0};
    for (char text[32]; fgets(text, sizeof text, stdin);) {
        ht_symbolizer_look_up(symbolizer, module, strtoull(text, NULL, 16), &locations);
        ht_vector_each (location, &locations)
            printf("%s\t%s\t%u\t", location->function, location->file, location->line);
        putchar('\n');
        fflush(stdout);
    }
    ht_symbolizer_destroy(symbolizer);
    return 0;
}
