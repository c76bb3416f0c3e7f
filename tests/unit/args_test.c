#include "unit.h"

#include "cli/args.h"
#include "cli/sandbox_flags.h"
#include "cli/values.h"

#define auto_args CLEANUP(args_free) struct args

static const struct flag first[] = {{"env", 'e', "K=V", ""}, {"json", 0, NULL, ""}, {0}};
static const struct flag second[] = {{"interactive", 'i', NULL, ""}, {"tty", 't', NULL, ""}, {0}};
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
        {0, {"-it", "-ti"}, "interactive() tty() tty() interactive() "},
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
        {{"--jso"}, "unknown flag --jso (did you mean --json?)"},
        {{"--jsonl=secret"}, "unknown flag --jsonl (did you mean --json?)"},
        {{"-json"}, "unknown flag -json (did you mean --json?)"},
        {{"--evn"}, "unknown flag --evn (did you mean --env?)"},
        {{"--inter"}, "unknown flag --inter (did you mean --interactive?)"},
        {{"--frob"}, "unknown flag --frob"},
        {{"-ie"}, "unknown flag -ie"},
        {{"-="}, "unknown flag -"},
        {{"--=1"}, "unknown flag --"},
        {{"--json=1"}, "--json takes no value"},
        {{"-e"}, "-e needs a value: K=V"},
        {{"--env", "--"}, "--env needs a value: K=V"},
    };
    for (EACH(it, cases)) {
        auto_args args = {0};
        assert_int_equal(args_parse(it->argv, tables, 0, &args, &err), -1);
        assert_string_equal(err.code, USAGE_ERROR);
        assert_string_equal(err.message, it->message);
    }
}

static json_t *request_from(char **argv)
{
    auto_args args = {0};
    assert_ok(args_parse(argv, (const struct flag *[]){CREATE_FLAGS, NULL}, 0, &args, &err));
    return create_request(&args, &err);
}

static void flags_become_the_fields_that_the_sdk_sends(void **state)
{
    static struct {
        char *argv[7];
        const char *request;
    } cases[] = {
        {{"--vcpus=4", "--timeout", "30 seconds"}, "'resources':{'vcpus':4},'timeout':30000"},
        {{"-t", "a=1", "-t", "b==", "-t", "a="}, "'tags':{'a':'','b':'='}"},
        {{"-p", "80", "-p", "81"}, "'ports':[80,81]"},
        {{"-s", "x"}, "'source':{'type':'snapshot','snapshotId':'x'}"},
        {{"--failover-regions=a, b", "--snapshot-expiration=none"},
         "'failoverRegions':['a','b'],'snapshotExpiration':0"},
        {{"--keep-last-snapshots=2", "--delete-evicted-snapshots=false"},
         "'keepLastSnapshots':{'count':2,'deleteEvicted':false}"},
        {{"--allowed-domain=a.b", "--denied-cidr=c"},
         "'networkPolicy':{'allow':['a.b'],'subnets':{'deny':['c']}}"},
        {{"--mount=d:/a.b"}, "'mounts':{'/a.b':{'drive':'d','mode':'read-write'}}"},
    };
    for (EACH(it, cases)) {
        auto_json *request = request_from(it->argv);
        assert_json(request, PATH("{'persistent':true,%s}", it->request));
    }
}

static void bad_values_name_their_flag(void **state)
{
    static char *cases[][3] = {
        {"--tag", "a"},           {"--tag", "=a"},
        {"--name", "\xff"},       {"--mount", "d"},
        {"--publish-port", "-1"}, {"--failover-regions", "a,,b"},
        {"--timeout", "none"},    {"--network-policy", "deny-all"},
    };
    for (EACH(it, cases)) {
        assert_null(request_from((char *[]){(*it)[0], (*it)[1], "--allowed-cidr=c", NULL}));
        assert_string_equal(err.code, USAGE_ERROR);
        assert_contains(err.message, (*it)[0]);
    }
}

static void times_are_local_unless_they_name_a_zone(void **state)
{
    static const struct flag flag = {.value = "WHEN", .field = "at", .kind = VALUE_TIME};
    static const struct {
        const char *text;
        int64_t seconds; /* -1 if it is refused */
    } cases[] = {
        {"1970-01-02", 82800},
        {"1970-01-02T00:01", 82860},
        {"1970-01-02 00:00:01Z", 86401},
        {"1970-01-02T00:00+02:00", 79200},
        {"2026-02-30", -1},
        {"01/02/2026", -1},
        {"7", -1},
    };
    setenv("TZ", "CET-1", 1);
    for (EACH(it, cases)) {
        auto_json *request = json_object();
        int result = value_put(request, &flag, "at", it->text, &err);
        check((result < 0 ? -1 : json_int_at(request, "at") / 1000) == it->seconds, "%s", it->text);
    }
}

static json_t *env_from(struct bytes file, char *pair)
{
    auto_args args = {0};
    put_file(".env", file);
    char *argv[] = {"-e", pair, "--env-file", ".env", NULL};
    assert_ok(args_parse(argv, (const struct flag *[]){env_flags, NULL}, 0, &args, &err));
    return env_from_flags(&args, &err);
}

static void env_files_are_read_as_dotenv_does(void **state)
{
    setenv("MINE", "here", 1);
    auto_json *env =
        env_from(BYTES("\xef\xbb\xbf"
                       "export A = \"one \r\n# two\" # c\r\nMINE=lost\r\n"
                       "B=\"\\n\\\\n\\t\"\nC='\\n\n'\nD\u00a0=\u00a0$A\\n\nE=\"\\\"\""),
                 "MINE");
    assert_string_equal(json_text_at(env, "A"), "one \n# two");
    assert_string_equal(json_text_at(env, "B"), "\n\\n\\t");
    assert_string_equal(json_text_at(env, "C"), "\\n\n");
    assert_string_equal(json_text_at(env, "D"), "$A\\n");
    assert_string_equal(json_text_at(env, "E"), "\"");
    assert_string_equal(json_text_at(env, "MINE"), "here");
}

static void env_file_errors_name_their_line(void **state)
{
    static const char *const cases[][2] = {
        {"A='1\n2'\nMY KEY=1", ".env:3: a key has"},
        {"\n1A=1", ".env:2: a key has"},
        {"=1", ".env:1: a key has"},
        {"A=1\nB=\"2\nC=3\n", ".env:2: the quote is not closed"},
        {"A=\"\\", ".env:1: the quote is not closed"},
        {"A=\xe9", ".env:1: A is not UTF-8"},
    };
    for (EACH(it, cases)) {
        assert_null(env_from(bytes_of_text((*it)[0]), "X=1"));
        assert_contains(err.message, (*it)[1]);
    }
}

RUN_TESTS(TEST(flags_and_words_are_told_apart), TEST(the_last_value_wins),
          TEST(mistakes_are_usage_errors), TEST(flags_become_the_fields_that_the_sdk_sends),
          TEST(bad_values_name_their_flag), TEST(times_are_local_unless_they_name_a_zone),
          TEST_IN_SCRATCH(env_files_are_read_as_dotenv_does),
          TEST_IN_SCRATCH(env_file_errors_name_their_line))
