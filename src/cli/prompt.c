#include "cli/prompt.h"

#include <signal.h>
#include <stdio.h>
#include <termios.h>

#include "base/text.h"
#include "cli/args.h"

#define SECRET_MAX (8 * KIB)
/* A terminal drops what is typed beyond this, but for the newline. */
#define TERMINAL_LINE_MAX 4095

static struct termios echoing;

static void restore_echo_and_end(int signal)
{
    tcsetattr(STDIN_FILENO, TCSANOW, &echoing);
    raise(signal);
}

bool prompt_hidden(const char *question, char *line, size_t size)
{
    static const int fatal[] = {SIGINT, SIGTERM, SIGQUIT};
    bool prompts = tcgetattr(STDIN_FILENO, &echoing) == 0;
    if (prompts) {
        struct sigaction action = {.sa_handler = restore_echo_and_end, .sa_flags = SA_RESETHAND};
        for (size_t i = 0; i < ARRAY_LEN(fatal); i++)
            sigaction(fatal[i], &action, NULL);
        struct termios silent = echoing;
        silent.c_lflag = (silent.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
        tcsetattr(STDIN_FILENO, TCSANOW, &silent);
        fprintf(stderr, "%s: ", question);
    }
    bool answered = fgets(line, (int)size, stdin);
    if (prompts)
        tcsetattr(STDIN_FILENO, TCSANOW, &echoing);
    return answered;
}

/* Fills `text`, which starts as zeros, and returns its length. */
static ssize_t read_text(const char *path, const char *question, char *text, size_t size)
{
    if (!path && isatty(STDIN_FILENO)) {
        size_t len = prompt_hidden(question, text, size) ? strlen(text) : 0;
        errno = EMSGSIZE;
        return len > TERMINAL_LINE_MAX ? -1 : (ssize_t)len;
    }
    FILE *file = path ? fopen(path, "re") : stdin;
    if (!file)
        return -1;
    size_t len = fread(text, 1, size - 1, file);
    bool failed = ferror(file);
    if (path)
        fclose(file);
    return failed ? -1 : (ssize_t)len;
}

int read_secret(const char *path, const char *question, struct buf *ret, struct error *err)
{
    const char *source = path ? path : "stdin";
    char text[SECRET_MAX + 16] = {0};
    ssize_t len = read_text(path, question, text, sizeof text);
    if (len < 0)
        return fail_usage(err, "read %s: %m", source);
    bool is_whole = (size_t)len == strlen(text) && (size_t)len < sizeof text - 1;
    const char *value = text_trim(text + (text_after(text, "\xef\xbb\xbf") ? 3 : 0));
    if (!is_whole || !*value || strpbrk(value, "\r\n") || strlen(value) > SECRET_MAX)
        return fail_usage(err, "%s must give one line of 1 to %d bytes", source, (int)SECRET_MAX);
    buf_add_text(ret, value);
    return 0;
}
