// Usage: symbols_look_up FILE BUILD_ID [FILE BUILD_ID]...
//
// Runs the symbolizer as addr2line would. For each hexadecimal address on standard input and each file, prints a line
// with the function, file and line of each location, all followed by tabs.
#include <fcntl.h>
#include <stdio.h>

#include "symbols/symbolizer.h"

int main(int argc, char **argv) {
    struct ht_symbolizer *symbolizer = ht_symbolizer_create();
    ht_auto_vector HT_VECTOR(struct ht_module *) modules = {0};
    for (int i = 1; i + 1 < argc; i += 2)
        ht_vector_push(&modules, ht_symbolizer_add(symbolizer, open(argv[i], O_NONBLOCK), argv[i], argv[i + 1]));
    ht_auto_vector ht_locations locations = {0};
    for (char text[32]; fgets(text, sizeof text, stdin); fflush(stdout)) {
        ht_vector_each (module, &modules) {
            ht_symbolizer_look_up(symbolizer, *module, strtoull(text, NULL, 16), &locations);
            ht_vector_each (location, &locations)
                printf("%s\t%s\t%u\t", location->function, location->file, location->line);
            putchar('\n');
        }
    }
    ht_symbolizer_destroy(symbolizer);
    return 0;
}
