// Builds the blocks and pointers that a file describes: "block I SIZE 0", "point I TO OFFSET" and "root N TO 0".
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *root0, *root1, *root2, *root3;

int main(int count, char **arguments) {
    static char **volatile blocks[1000];
    static size_t pointer_counts[1000];
    char **roots[] = {&root0, &root1, &root2, &root3}, order[8];
    FILE *file = fopen(arguments[count - 1], "r");
    if (!file)
        return 1;
    for (size_t i, to, offset; fscanf(file, "%7s %zu %zu %zu", order, &i, &to, &offset) == 4;) {
        if (!strcmp(order, "block"))
            blocks[i] = malloc(to);
        else
            *(*order == 'r' ? roots[i] : &blocks[i][pointer_counts[i]++]) = (char *)blocks[to] + offset;
    }
    for (size_t i = 0; i < 1000; i++)
        blocks[i] = NULL;
    return fclose(file);
}
