/* What every unit test includes. */
#pragma once

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cmocka.h>
/* base/error.h has a macro of the same name. */
#undef fail

#include "base/error.h"
#include "base/file.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"

/* A string literal's bytes, with any NULs inside it. The first form is for tables. */
/* clang-format off */
#define BYTES_INIT(literal) {(const uint8_t *)(literal), sizeof(literal) - 1}
/* clang-format on */
#define BYTES(literal) bytes_of(literal, sizeof(literal) - 1)

/* For `for (EACH(item, array))`: `item` points at each element in turn. */
#define EACH(item, array)                                                                          \
    __typeof__ (&(array)[0])(item) = (array);                                                      \
    (item) < (array) + ARRAY_LEN(array);                                                           \
    (item)++

/* Long enough for a loaded machine; only a failing test waits for it. */
#define SOON deadline_in(10000)

static inline void check_at(bool holds, const char *file, int line, const char *format, ...)
    PRINTF(4, 5);
static inline void check_at(bool holds, const char *file, int line, const char *format, ...)
{
    if (holds)
        return;
    va_list args;
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
    _fail(file, line);
    abort();
}

/* For tables, where a line number does not say which case failed. */
#define check(condition, ...) check_at(condition, __FILE__, __LINE__, __VA_ARGS__)

#define assert_ok(call) check((call) == 0, "%s failed", #call)
#define assert_errno(call, expected)                                                               \
    (errno = 0, check((call) == -1, "%s succeeded", #call), assert_errno_is(expected))
#define assert_errno_is(expected) check(errno == (expected), "errno is %m, not %s", #expected)
#define assert_contains(text, part)                                                                \
    check(strstr(text, part) != NULL, "\"%s\" lacks \"%s\"", text, part)
#define assert_bytes(found, expected) check(same_bytes(found, expected), "%s differs", #found)
#define assert_json(found, expected) check_json_at(found, expected, __FILE__, __LINE__)

static inline bool same_bytes(struct bytes a, struct bytes b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.at, b.at, a.len) == 0);
}

/* A copy with nothing after it, so that ASan sees a read past its end. */
static inline uint8_t *exact_copy(const void *data, size_t len)
{
    uint8_t *block = must(malloc(len > 0 ? len : 1));
    return len > 0 ? memcpy(block, data, len) : block;
}

static inline void add_repeated(struct buf *out, char c, size_t count)
{
    memset(buf_reserve(out, count), c, count);
    buf_grew(out, count);
}

/* Reads ' as ", to spare the backslashes. */
static inline json_t *parse_json(const char *text)
{
    auto_free char *copy = must(strdup(text));
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *value = json_loads(copy, JSON_DECODE_ANY, NULL);
    check(value != NULL, "not JSON: %s", text);
    return value;
}

static inline void check_json_at(const json_t *found, const char *expected, const char *file,
                                 int line)
{
    auto_json *wanted = parse_json(expected);
    auto_buf text = {0};
    json_append(found, &text);
    check_at(json_equal(found, wanted), file, line, "%s is not %s", buf_text(&text), expected);
}

static inline void put_file(const char *path, struct bytes content)
{
    auto_fd fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_ok(io_write_at(fd, content, 0));
}

static inline bool file_holds(const char *path, struct bytes expected)
{
    auto_buf content = {0};
    return file_read(path, MIB, &content) == 0 && same_bytes(buf_bytes(&content), expected);
}

static inline int exit_code_of(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static inline int scratch_enter(void **state)
{
    const char *base = getenv("TMPDIR");
    char path[PATH_MAX];
    path_format(path, "%s/sandlot-unit-XXXXXX", base && *base ? base : "/tmp");
    if (!mkdtemp(path) || chdir(path) < 0)
        return -1;
    *state = must(getcwd(NULL, 0));
    return 0;
}

static inline int scratch_leave(void **state)
{
    auto_free char *path = *state;
    return chdir("/") < 0 ? -1 : dir_remove(path);
}

#define TEST(function) cmocka_unit_test(function)
/* Runs in an empty working directory, whose path is *state. */
#define TEST_IN_SCRATCH(function)                                                                  \
    cmocka_unit_test_setup_teardown(function, scratch_enter, scratch_leave)

#define RUN_TESTS(...)                                                                             \
    int main(void)                                                                                 \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return cmocka_run_group_tests(tests, NULL, NULL);                                          \
    }
