/* Counts the lines, words and bytes of files, or of standard input.
 *
 *     wc.wasm [FILE]...
 */
#include <ctype.h>
#include <stdio.h>

struct counts {
    unsigned long long lines, words, bytes;
};

static void print(struct counts counts, const char *name) {
    printf("%llu %llu %llu %s\n", counts.lines, counts.words, counts.bytes, name);
}

static int count(FILE *file, const char *name, struct counts *total) {
    static unsigned char buffer[1 << 16];
    struct counts counts = {0};
    int in_word = 0;
    for (size_t length; (length = fread(buffer, 1, sizeof buffer, file)); counts.bytes += length)
        for (size_t i = 0; i < length; i++) {
            int is_letter = !isspace(buffer[i]);
            counts.lines += buffer[i] == '\n';
            counts.words += is_letter && !in_word;
            in_word = is_letter;
        }
    if (ferror(file)) return -1;
    print(counts, name);
    total->lines += counts.lines;
    total->words += counts.words;
    total->bytes += counts.bytes;
    return 0;
}

int main(int argc, char **argv) {
    struct counts total = {0};
    if (argc < 2) return count(stdin, "-", &total) ? 1 : 0;
    int status = 0;
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");
        if (!file || count(file, argv[i], &total)) {
            perror(argv[i]);
            status = 1;
        }
        if (file) fclose(file);
    }
    if (argc > 2) print(total, "total");
    return status;
}
