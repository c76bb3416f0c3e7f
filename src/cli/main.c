#include <fcntl.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/completion.h"
#include "cli/help.h"
#include "cli/signals.h"
#include "cli/suggest.h"
#include "disk/server.h"
#include "disk/tool.h"
#include "gateway/main.h"
#include "keeper/main.h"
#include "oci/tool.h"

/* As env(1) and container tools have them, so that they differ from a command's own. */
enum {
    EXIT_USAGE = 2,
    EXIT_NOT_RUN = 125,
    EXIT_NOT_FOUND = 127
};

static int fail_unknown(const struct verb *group, const char *word, struct error *err)
{
    struct suggestion nearest = {.typed = word};
    for (const struct verb *const *verb = group->verbs; *verb; verb++) {
        suggestion_offer(&nearest, (*verb)->name);
        for (size_t i = 0; i < VERB_ALIASES_MAX && (*verb)->aliases[i]; i++)
            suggestion_offer(&nearest, (*verb)->aliases[i]);
    }
    return fail_usage(err, "unknown %s \"%s\"%s", *word == '-' ? "flag" : "verb", word,
                      suggestion_text(&nearest, ""));
}

static bool asks_for_help(const char *word)
{
    return word &&
           (text_equal(word, "help") || text_equal(word, "--help") || text_equal(word, "-h"));
}

static int run_verb(const struct verb *verb, const char *title, char **argv, bool helps,
                    struct error *err)
{
    if (verb->verbs) {
        if (*argv && !asks_for_help(*argv))
            return fail_unknown(verb, *argv, err);
        helps |= *argv != NULL;
        help_print(helps ? stdout : stderr, verb, title);
        return helps ? 0 : EXIT_USAGE;
    }
    CLEANUP(args_free) struct args args = {0};
    struct flag_tables tables = verb_flags(verb);
    if (args_parse(argv, tables.items, verb->command_word, &args, err) < 0)
        return -1;
    if (helps || args_value(&args, "help")) {
        help_print(stdout, verb, title);
        return 0;
    }
    if (args.word_count < verb->min_words)
        return fail_usage(err, "%s needs %s", verb->name, verb->words);
    if (args.word_count > verb->max_words)
        return fail_usage(err, "unexpected argument \"%s\"", args.words[verb->max_words]);
    args.verb = verb;
    struct home home;
    return home_locate(&home, err) < 0 ? -1 : verb->run(&home, &args, err);
}

static int report_failure(const struct verb *verb, const char *title, const struct error *err)
{
    if (text_equal(err->code, USAGE_ERROR)) {
        log_line("%s; see `%s --help`", err->message, title);
        return EXIT_USAGE;
    }
    if (text_equal(err->code, INTERRUPTED_ERROR))
        return 128 + signals_pending();
    if (!text_equal(err->code, REPORTED_ERROR))
        log_line("%s", err->message);
    if (!verb->passes_exit_code)
        return EXIT_FAILURE;
    return text_equal(err->code, "executable_not_found") ? EXIT_NOT_FOUND : EXIT_NOT_RUN;
}

/* Or the next file that we open would be taken for one of them. */
static void open_closed_stdio(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            _exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    open_closed_stdio();
    const char *name = argc > 1 ? argv[1] : "";
    if (text_equal(name, "keeper"))
        return keeper_main();
    if (text_equal(name, "gateway"))
        return gateway_main();
    if (text_equal(name, BLOCK_SERVER))
        return block_server_main();
    if (text_equal(name, DISK_TOOL))
        return disk_tool_main(argv + 2);
    if (text_equal(name, "image-tool"))
        return image_tool_main(argv + 2);
    if (text_equal(name, "--version") || text_equal(name, "-v") || text_equal(name, "version")) {
        puts("sandlot " SANDLOT_VERSION);
        return 0;
    }
    setting_flags_fill();
    if (text_equal(name, COMPLETE_VERB))
        return completion_main(argv + 2);

    bool helps = asks_for_help(name);
    argv += MIN(argc, 1 + helps);
    auto_buf title = {0};
    const struct verb *verb = verb_descend(&argv, &title);
    struct error err;
    int code = run_verb(verb, title.data, argv, helps, &err);
    if (code >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        code = fail_internal(&err, "write to stdout: %m");
    return code < 0 ? report_failure(verb, title.data, &err) : code;
}
