/*
 * Between corpus.h's files and libFuzzer's.
 *
 *   corpus_tool unpack FILE...   puts each input in the current folder, and prints the dictionary
 *   corpus_tool pack FILE...     prints those inputs as one corpus
 */
#include <stdio.h>

#include "base/crypto.h"
#include "base/file.h"
#include "base/text.h"
#include "corpus.h"

static void save_input(struct bytes data, int line)
{
    FILE *file = must(fopen(digest_of(data).hex, "we"));
    if (fwrite(data.at, 1, data.len, file) != data.len || fclose(file) != 0)
        abort();
}

static void print_word(struct bytes data)
{
    printf("\"");
    for (size_t i = 0; i < data.len; i++)
        printf("\\x%02x", data.at[i]);
    printf("\"\n");
}

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Sorted, since like inputs then compress together. */
static bool pack(char **paths)
{
    auto_strings lines = {0};
    for (; *paths; paths++) {
        auto_buf data = {0};
        auto_buf line = {0};
        if (file_read(*paths, MIB, &data) < 0)
            return false;
        corpus_escape(buf_bytes(&data), &line);
        strings_add(&lines, buf_text(&line));
    }
    if (lines.count > 0)
        qsort(lines.items, lines.count, sizeof *lines.items, compare);
    for (size_t i = 0; i < lines.count; i++)
        printf("%s\n\n", lines.items[i]);
    return true;
}

static bool unpack(char **paths)
{
    while (*paths && corpus_read(*paths, &(struct corpus_visitor){save_input, print_word}))
        paths++;
    return !*paths;
}

int main(int argc, char **argv)
{
    if (argc > 2 && (text_equal(argv[1], "pack") ? pack : unpack)(argv + 2))
        return EXIT_SUCCESS;
    fprintf(stderr, "usage: corpus_tool pack|unpack FILE..., where each file can be read\n");
    return EXIT_FAILURE;
}
