/* `fuzz_replay TARGET FILE...` runs each input of those files (corpus.h), with no fuzzer. */
#include <signal.h>
#include <stdio.h>

#include "corpus.h"
#include "fuzz.h"

static const struct fuzz_target *target;
static char place[PATH_MAX + 64];
static const char *path;
static size_t count;

static void tell_place(int number)
{
    if (write(STDOUT_FILENO, place, strlen(place)) < 0)
        _exit(EXIT_FAILURE);
}

static void replay(struct bytes data, int line)
{
    snprintf(place, sizeof place, "the input is at %s:%d\n", path, line);
    auto_free uint8_t *exact = memcpy(must(malloc(data.len)), data.at, data.len);
    fuzz_run(target, bytes_of(exact, data.len));
    count++;
}

int main(int argc, char **argv)
{
    for (target = fuzz_targets; argc > 2 && target && !text_equal(target->name, argv[1]);)
        target = target->next;
    INVARIANT(argc > 2 && target);
    auto_strings paths = {0};
    for (int i = 2; i < argc; i++) {
        auto_free char *absolute = realpath(argv[i], NULL);
        strings_add(&paths, absolute ?: argv[i]);
    }
    signal(SIGABRT, tell_place);
    fuzz_open(target);
    for (size_t i = 0; i < paths.count; i++) {
        size_t before = count;
        path = paths.items[i];
        INVARIANT(corpus_read(path, &(struct corpus_visitor){replay}) && count > before);
    }
    printf("%zu inputs\n", count);
    return EXIT_SUCCESS;
}
