#include "unit.h"

#include "cli/args.h"

#define auto_args CLEANUP(args_free) struct args

static const struct flag first[] = {{"env", 'e', "K=V", ""}, {"json", 0, NULL, ""}, {0}};
static const struct flag second[] = {{"interactive", 'i', NULL, ""}, {0}};
static const struct flag *const tables[] = {first, second, NULL};
static struct error err;

static void flags_and_words_are_told_apart(void **state)
{
    static struct {
        size_t last_own_word;
        char *argv[7];
        const char *parsed;
    } cases[] = {
        {0, {NULL}, ""},
        {0, {"a", "--json", "", "-", "-i"}, "json() interactive() [a][][-]"},
        {0,
         {"--env", "A=1", "--env=B=2", "-e", "--json", "--env="},
         "env(A=1) env(B=2) env(--json) env() "},
        {0, {"-i", "--", "--json", "--"}, "interactive() [--json][--]"},
        {1, {"-i", "ls", "--json", "--", "-x"}, "interactive() [ls][--json][--][-x]"},
        {2, {"box", "-e", "A=1", "ls", "-i"}, "env(A=1) [box][ls][-i]"},
    };
    for (EACH(it, cases)) {
        auto_args args = {0};
        auto_buf parsed = {0};
        assert_ok(args_parse(it->argv, tables, it->last_own_word, &args, &err));
        for (size_t i = 0; i < args.flag_count; i++)
            buf_printf(&parsed, "%s(%s) ", args.flags[i].flag->name, args.flags[i].value);
        for (size_t i = 0; i < args.word_count; i++)
            buf_printf(&parsed, "[%s]", args.words[i]);
        assert_string_equal(buf_text(&parsed), it->parsed);
        assert_null(args.words[args.word_count]);
    }
}

static void the_last_value_wins(void **state)
{
    auto_args args = {0};
    assert_ok(args_parse((char *[]){"-e", "1", "--env", "2", "-i", NULL}, tables, 0, &args, &err));
    assert_string_equal(args_value(&args, "env"), "2");
    assert_string_equal(args_value(&args, "interactive"), "");
    assert_null(args_value(&args, "json"));
}

static void mistakes_are_usage_errors(void **state)
{
    static struct {
        char *argv[3];
        const char *message;
    } cases[] = {
        {{"--jso"}, "unknown flag --jso"}, {{"--jsonl=secret"}, "unknown flag --jsonl"},
        {{"-json"}, "unknown flag -json"}, {{"-="}, "unknown flag -"},
        {{"--=1"}, "unknown flag --"},     {{"--json=1"}, "--json takes no value"},
        {{"-e"}, "-e needs a value: K=V"}, {{"--env", "--"}, "--env needs a value: K=V"},
    };
    for (EACH(it, cases)) {
        auto_args args = {0};
        assert_int_equal(args_parse(it->argv, tables, 0, &args, &err), -1);
        assert_string_equal(err.code, USAGE_ERROR);
        assert_string_equal(err.message, it->message);
    }
}

RUN_TESTS(TEST(flags_and_words_are_told_apart), TEST(the_last_value_wins),
          TEST(mistakes_are_usage_errors))
