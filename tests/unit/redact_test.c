#include "unit.h"

#include "sandbox/redact.h"

static const char *first_of(const json_t *list)
{
    return json_string_value(json_array_get(list, 0));
}

static void what_looks_like_a_secret_is_hidden(void **state)
{
    static const char *const cases[][2] = {
        {"npm test -- --watch", "npm test -- --watch"},
        {"echo hunter22 and xhunter22y", "echo [hidden] and x[hidden]y"},
        {"echo 1 2", "echo 1 2"},
        {"env API_KEY=abc make", "env API_KEY=[hidden] make"},
        {"Dsn=a b", "Dsn=[hidden]"},
        {"cd x && STRIPE_SK=abc make", "cd x && STRIPE_SK=[hidden] make"},
        {"curl -u me:pw x; sudo -u me y", "curl -u [hidden] x; sudo -u me y"},
        {"curl -H 'Cookie: a=1; b=2' x", "curl -H 'Cookie:[hidden]' x"},
        {"postgres://u:p@ss@h/", "postgres://[hidden]@h/"},
        {"DB_PASSWORD='a b' psql", "DB_PASSWORD='[hidden]' psql"},
        {"login --token abc --verbose", "login --token [hidden] --verbose"},
        {"curl --user=me:pw x", "curl --user=[hidden] x"},
        {"Authorization: Bearer abc", "Authorization:[hidden]"},
        {"echo Bearer abc d", "echo Bearer [hidden] d"},
        {"{\"secret\": \"é b\"}", "{\"secret\": \"[hidden]\"}"},
        {"git clone https://me:pw@host/a@b", "git clone https://[hidden]@host/a@b"},
        {"https://host/a@b?token=abc&x=1", "https://host/a@b?token=[hidden]&x=1"},
        {"echo eyJhbGci.eyJpc3Mi.c2ln done", "echo [hidden] done"},
        {"ends with key=", "ends with key="},
        {"ends with ://", "ends with ://"},
    };
    auto_json *secrets = JSON("[ss]", "hunter22", "1");
    for (EACH(it, cases)) {
        auto_json *arguments = JSON("[s]", (*it)[0]);
        auto_json *redacted = redact_arguments(arguments, secrets);
        assert_string_equal(first_of(redacted), (*it)[1]);
    }
}

static void a_flag_hides_the_next_argument(void **state)
{
    auto_json *arguments = JSON("[sss]", "--password", "two words", "next");
    auto_json *redacted = redact_arguments(arguments, NULL);
    auto_json *expected = JSON("[sss]", "--password", "[hidden]", "next");
    assert_true(json_equal(redacted, expected));
}

static void a_cut_shows_neither_half_a_secret_nor_half_a_character(void **state)
{
    for (size_t before = 8 * KIB - 12; before < 8 * KIB; before++) {
        auto_buf text = {0};
        buf_printf(&text, "%*séhunter22 and more", (int)before, "");
        auto_json *arguments = JSON("[ss]", text.data, "dropped");
        auto_json *secrets = JSON("[s]", "hunter22");
        auto_json *redacted = redact_arguments(arguments, secrets);
        assert_int_equal(json_array_size(redacted), 2);
        assert_contains(first_of(redacted), "[cut]");
        assert_null(strstr(first_of(redacted), "éh"));
        assert_string_equal(json_string_value(json_array_get(redacted, 1)), "[cut]");
    }
}

RUN_TESTS(TEST(what_looks_like_a_secret_is_hidden), TEST(a_flag_hides_the_next_argument),
          TEST(a_cut_shows_neither_half_a_secret_nor_half_a_character))
