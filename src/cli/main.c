#include <fcntl.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/verbs.h"
#include "keeper/main.h"

/* As env(1) and container tools have them, so that they differ from a command's own. */
enum {
    EXIT_USAGE = 2,
    EXIT_NOT_RUN = 125,
    EXIT_NOT_FOUND = 127
};

static const struct verb *const verbs[] = {
    &verb_run, &verb_create, &verb_exec,     &verb_ls,      &verb_stop,   &verb_rm,
    &verb_env, &verb_serve,  &verb_shutdown, &verb_prepare, &verb_doctor, &verb_time_boot,
};

static const struct flag help_flags[] = {{"help", 'h', NULL, "show this help"}, {0}};
const struct flag json_flags[] = {{"json", 0, NULL, "print JSON"}, {0}};

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
}

static void print_overview(FILE *out)
{
    fputs("Sandlot runs untrusted code in microVMs.\n\nUsage: sandlot VERB [FLAGS]\n\n", out);
    for (size_t i = 0; i < ARRAY_LEN(verbs); i++)
        fprintf(out, "  %-11s %s\n", verbs[i]->name, verbs[i]->summary);
    fputs("\n`sandlot VERB --help` explains a verb. To begin:\n"
          "  sandlot run -- python3 -c 'print(6*7)'\n",
          out);
}

static const struct verb *find_verb(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(verbs); i++)
        if (text_equal(verbs[i]->name, name) ||
            (verbs[i]->alias && text_equal(verbs[i]->alias, name)))
            return verbs[i];
    return NULL;
}

static int run_verb(const struct verb *verb, char **argv, struct error *err)
{
    const struct flag *tables[VERB_TABLES_MAX + 2] = {0};
    size_t count = 0;
    for (; count < VERB_TABLES_MAX && verb->flags[count]; count++)
        tables[count] = verb->flags[count];
    tables[count] = help_flags;

    CLEANUP(args_free) struct args args = {0};
    if (args_parse(argv, tables, verb->command_word, &args, err) < 0)
        return -1;
    if (args_value(&args, "help")) {
        printf("Usage: sandlot %s [FLAGS] %s\n\n%s.\n%s\n", verb->name, verb->words, verb->summary,
               verb->details ? verb->details : "");
        args_print_help(tables);
        return 0;
    }
    if (args.word_count < verb->min_words)
        return fail_usage(err, "%s needs %s", verb->name, verb->words);
    if (args.word_count > verb->max_words)
        return fail_usage(err, "unexpected argument \"%s\"", args.words[verb->max_words]);
    struct home home;
    return home_locate(&home, err) < 0 ? -1 : verb->run(&home, &args, err);
}

static int report_failure(const struct verb *verb, const struct error *err)
{
    if (text_equal(err->code, USAGE_ERROR)) {
        log_line("%s; see `sandlot %s --help`", err->message, verb->name);
        return EXIT_USAGE;
    }
    if (!text_equal(err->code, REPORTED_ERROR))
        log_line("%s", err->message);
    if (!verb->command_word)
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
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    const char *name = argv[1];
    if (text_equal(name, "keeper"))
        return keeper_main();
    if (text_equal(name, "--version") || text_equal(name, "version")) {
        puts("sandlot " SANDLOT_VERSION);
        return 0;
    }
    bool helps = text_equal(name, "help") || text_equal(name, "--help") || text_equal(name, "-h");
    if (helps && argc == 2) {
        print_overview(stdout);
        return 0;
    }

    name = argv[helps ? 2 : 1];
    const struct verb *verb = find_verb(name);
    if (!verb) {
        log_line("unknown %s \"%s\"; see `sandlot --help`", *name == '-' ? "flag" : "verb", name);
        return EXIT_USAGE;
    }
    setting_flags_fill();
    struct error err;
    int code = run_verb(verb, helps ? (char *[]){"--help", NULL} : argv + 2, &err);
    if (code >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        code = fail_internal(&err, "write to stdout: %m");
    return code < 0 ? report_failure(verb, &err) : code;
}
