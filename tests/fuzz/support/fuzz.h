/*
 * What all targets share. A target takes any bytes, and aborts if an invariant breaks. It runs in a
 * scratch folder, and can make no socket but Unix ones.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

typedef void fuzz_function(struct bytes in);

struct fuzz_target {
    const char *name;
    void (*open)(void); /* once; may be NULL */
    /* An input's first byte picks one, and "0" the first. */
    fuzz_function *const *cases;
    size_t case_count;
    struct fuzz_target *next;
};

/* Those that are linked in. */
extern struct fuzz_target *fuzz_targets;

#define FUZZ_TARGET(name, open, ...)                                                               \
    __attribute__((constructor)) static void add_target(void)                                      \
    {                                                                                              \
        static fuzz_function *const cases[] = {__VA_ARGS__};                                       \
        static struct fuzz_target target = {name, open, cases, ARRAY_LEN(cases)};                  \
        target.next = fuzz_targets;                                                                \
        fuzz_targets = &target;                                                                    \
    }

void fuzz_open(const struct fuzz_target *target);
void fuzz_run(const struct fuzz_target *target, struct bytes in);

_Noreturn void fuzz_fail(const char *file, int line, const char *format, ...) PRINTF(3, 4);
#define INVARIANT(condition)                                                                       \
    ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, "%s", #condition))
/* For a call that fills `err`. */
#define SUCCEEDS(call, err)                                                                        \
    ((call) >= 0 ? (void)0 : fuzz_fail(__FILE__, __LINE__, "%s: %s", #call, (err)->message))
/* Bad input is the sender's fault, and the message is fit to show. */
#define IS_REFUSAL(err)                                                                            \
    (fuzz_is_refusal(err)                                                                          \
         ? (void)0                                                                                 \
         : fuzz_fail(__FILE__, __LINE__, "no refusal: %d %s", (err)->status, (err)->message))

bool fuzz_is_refusal(const struct error *err);
bool fuzz_is_printable(const char *text);

/* Parts of an input lie between these. */
#define FUZZ_SEPARATOR "~~"

/*
 * Each takes from the input, and yields zeros or nothing once that has run out. A part is a copy
 * of its exact size, so that ASan sees a read past it, and lasts until the end of the run.
 */
uint64_t fuzz_number(struct bytes *in, size_t width);
struct bytes fuzz_part(struct bytes *in);
char *fuzz_text(struct bytes *in);
/* The same up to a line feed. */
char *fuzz_line(struct bytes *in);
/* Which of `count`, where "0" is the first. */
size_t fuzz_choice(struct bytes *in, size_t count);

bool bytes_equal(struct bytes a, struct bytes b);
bool bytes_have(struct bytes data, const char *text);

/* The caller closes these. */
int fuzz_file(struct bytes content);
/* A socket from which `content` can be read, and then its end. Writes to it reach `ret_peer`. */
int fuzz_socket(struct bytes content, int *ret_peer);

/* Appends all that is in a file, or that has reached a socket. */
void fuzz_drain(int fd, struct buf *into);
