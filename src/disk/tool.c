#include "disk/tool.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"
#include "disk/archive.h"
#include "jail/tool.h"

#define EXIT_OUR_FAULT 2

static int print_number(int64_t number, struct error *err)
{
    if (number < 0)
        return -1;
    return dprintf(STDOUT_FILENO, "%" PRId64, number) < 0 ? fail_internal(err, "print: %m") : 0;
}

static int export(struct stack *stack, int image_fd, struct error *err)
{
    auto_buf manifest = {0};
    ssize_t n;
    while ((n = io_read_some(STDIN_FILENO, &manifest, 64 * KIB, NO_DEADLINE)) > 0)
        continue;
    if (n < 0 || manifest.len > ARCHIVE_MANIFEST_MAX)
        return fail_internal(err, "the manifest cannot be read, or is too long");
    return archive_write(STDOUT_FILENO, buf_bytes(&manifest), image_fd, stack, err);
}

static int import(char **argv, struct error *err)
{
    struct archive_limits limits;
    int64_t *numbers[] = {&limits.image_bytes, &limits.disk_size, &limits.layer_bytes};
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        if (!argv[i] || !text_to_int(argv[i], 0, INT64_MAX, numbers[i]))
            return fail_internal(err, "import takes three limits");
    struct archive_parts parts = {TOOL_FIRST_FD, TOOL_FIRST_FD + 1, TOOL_FIRST_FD + 2};
    return print_number(archive_read(STDIN_FILENO, &limits, &parts, err), err);
}

static int run(const char *operation, char **argv, struct error *err)
{
    if (text_equal(operation, "import"))
        return import(argv, err);
    int64_t count = 1;
    if (argv[0] && !text_to_int(argv[0], 1, TOOL_FDS_MAX, &count))
        return fail_internal(err, "%s is no number of layers", argv[0]);
    bool is_bottom = argv[0] && argv[1] && text_equal(argv[1], "bottom");
    int fds[TOOL_FDS_MAX], last_fd = TOOL_FIRST_FD + (int)count;
    for (int i = 0; i < TOOL_FDS_MAX; i++)
        fds[i] = TOOL_FIRST_FD + i;
    auto_stack stack = {0};
    if (stack_open(fds, (size_t)count, &stack, err) < 0)
        return -1;
    if (text_equal(operation, "measure"))
        return print_number(stack_measure(&stack, is_bottom, err), err);
    if (text_equal(operation, "merge"))
        return stack_merge(&stack, is_bottom, last_fd, err);
    if (text_equal(operation, "export"))
        return export(&stack, last_fd, err);
    return text_equal(operation, "check") ? 0 : fail_internal(err, "no operation %s", operation);
}

int disk_tool_main(char **argv)
{
    signal(SIGXFSZ, SIG_IGN);
    struct error err;
    if ((argv[0] ? run(argv[0], argv + 1, &err) : fail_internal(&err, "this is not for people")) ==
        0)
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", err.message);
    return err.status == 400 ? EXIT_FAILURE : EXIT_OUR_FAULT;
}
