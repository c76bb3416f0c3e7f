#include "unit.h"

#include "config/keyfile.h"
#include "config/settings.h"

static struct error err;
static const struct home here = {".", "cache"};

/* Keeps TMPDIR, for the next test's folder. */
static void clear_environment(void)
{
    const char *value = getenv("TMPDIR");
    const char *kept = PATH("%s", value ? value : "");
    clearenv();
    setenv("TMPDIR", kept, 1);
}

static int collect(const char *key, const char *value, void *out, struct error *error)
{
    buf_printf(out, "%s<%s>", key, value);
    return 0;
}

static void keyfiles_as_editors_save_them(void **state)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"\xef\xbb\xbf", ""},
        {"\xef\xbb\xbf"
         "a=1\r\nb=2\r\n",
         "a<1>b<2>"},
        {"a=1\rb=2\n\n \t\nc=3", "a<1>b<2>c<3>"},
        {" \ta \t= \t1 2 \t", "a<1 2>"},
        {"a=\nb=''\nc==d=", "a<>b<>c<=d=>"},
        {"# a=1\n  # b\nc=1 # d\ne=f#g\nh= # i", "c<1>e<f#g>h<>"},
        {"a=\" 1 # 2 \" # c\r\nb='\"'", "a< 1 # 2 >b<\">"},
        {"export a=1\nexport\t b=2\nexported=3", "a<1>b<2>exported<3>"},
    };
    for (EACH(it, cases)) {
        auto_buf found = {0};
        assert_ok(keyfile_parse("f", bytes_of_text((*it)[0]), collect, &found, &err));
        assert_string_equal(buf_text(&found), (*it)[1]);
    }
}

static void keyfile_errors_name_their_line(void **state)
{
    static const struct {
        struct bytes content;
        const char *message;
    } cases[] = {
        {BYTES_INIT("a=1\r\n\r\n# c\r\nword\r\n"), "f:4: expected `key = value`"},
        {BYTES_INIT("\n\ra='1\nb=2'"), "f:3: the quote is not closed"},
        {BYTES_INIT("a=\""), "f:1: the quote is not closed"},
        {BYTES_INIT("a='1' 2"), "f:1: text follows the closing quote"},
        {BYTES_INIT("\xff\xfek\0=\0v\0"), "f is not UTF-8 text; save it as UTF-8"},
    };
    for (EACH(it, cases)) {
        auto_buf found = {0};
        assert_int_equal(keyfile_parse("f", it->content, collect, &found, &err), -1);
        assert_string_equal(err.message, it->message);
    }
}

static void later_sources_win(void **state)
{
    struct settings settings;
    clear_environment();
    assert_ok(settings_load(&here, &settings, &err));
    assert_int_equal(settings.disk_size, 64 * GIB);
    assert_string_equal(settings.engine, "auto");

    put_file("sandlot.conf", BYTES("pool-size=3\ndisk-size=1G\ndisk-size=2G\nmax-timeout=1h\n"));
    setenv("SANDLOT_POOL_SIZE", "4", 1);
    setenv("SANDLOT_MAX_TIMEOUT", "", 1);
    assert_ok(settings_load(&here, &settings, &err));
    assert_int_equal(settings.disk_size, 2 * GIB);
    assert_int_equal(settings.max_timeout_ms, 3600000);
    assert_int_equal(settings.pool_size, 4);
    assert_ok(settings_set(&settings, "pool-size", "256", &err));
    assert_int_equal(settings.pool_size, 256);
    assert_ok(settings_set(&settings, "engine", "qemu-emulated", &err));
    assert_string_equal(settings.engine, "qemu-emulated");
}

static void a_bad_value_changes_nothing(void **state)
{
    static const char *const cases[][2] = {
        {"pool-size", "257"},     {"pool-size", "-1"},      {"pool-size", ""},
        {"overcommit", "0"},      {"disk-size", "63M"},     {"disk-size", "5T"},
        {"disk-size", "64"},      {"max-timeout", "999ms"}, {"engine", "qemu-"},
        {"engine", "auto, qemu"}, {"engine", ""},           {"pool_size", "1"},
    };
    static const struct settings untouched;
    struct settings settings = {0};
    for (EACH(it, cases)) {
        check(settings_set(&settings, (*it)[0], (*it)[1], &err) < 0, "took %s", (*it)[1]);
        assert_contains(err.message, (*it)[0]);
        assert_memory_equal(&settings, &untouched, sizeof settings);
    }
    assert_int_equal(settings_set(&settings, "qemu", PATH("%*s", SETTING_TEXT_SIZE, ""), &err), -1);
}

static void a_path_becomes_absolute(void **state)
{
    struct settings settings = {0};
    assert_ok(settings_set(&settings, "extra-ca", "ca.pem", &err));
    assert_string_equal(settings.extra_ca, PATH("%s/ca.pem", (char *)*state));
    assert_ok(settings_set(&settings, "extra-ca", "", &err));
    assert_string_equal(settings.extra_ca, "");
}

static void a_proxys_password_is_not_quoted(void **state)
{
    struct settings settings = {0};
    const char *long_url = PATH("http://u:hunter2@%*s", SETTING_TEXT_SIZE, "");
    assert_int_equal(settings_set(&settings, "upstream-proxy", long_url, &err), -1);
    assert_null(strstr(err.message, "hunter2"));
}

static void a_bad_setting_names_its_source(void **state)
{
    struct settings settings;
    clear_environment();
    setenv("SANDLOT_DISK_SIZE", "big", 1);
    assert_int_equal(settings_load(&here, &settings, &err), -1);
    assert_contains(err.message, "SANDLOT_DISK_SIZE: disk-size must be");
    put_file("sandlot.conf", BYTES("\ncolour = red\n"));
    assert_int_equal(settings_load(&here, &settings, &err), -1);
    assert_contains(err.message, "sandlot.conf:2: unknown setting \"colour\"");
}

static void where_the_home_is(void **state)
{
    struct home home;
    clear_environment();
    setenv("HOME", "/h", 1);
    setenv("XDG_DATA_HOME", "relative, so ignored", 1);
    setenv("SANDLOT_HOME", "", 1);
    assert_ok(home_locate(&home, &err));
    assert_string_equal(home.state, "/h/.local/share/sandlot");
    assert_string_equal(home.cache, "/h/.cache/sandlot");

    setenv("XDG_DATA_HOME", "/data", 1);
    setenv("XDG_CACHE_HOME", "/cache", 1);
    setenv("SANDLOT_CACHE", "my caché", 1);
    assert_ok(home_locate(&home, &err));
    assert_string_equal(home.state, "/data/sandlot");
    assert_string_equal(home.cache, PATH("%s/my caché", (char *)*state));
    assert_false(file_exists(home.cache));

    const char *unusable[] = {"/a\nb", "/\xff", PATH("/%*s", PATH_MAX / 4, "")};
    for (EACH(it, unusable)) {
        setenv("SANDLOT_HOME", *it, 1);
        assert_int_equal(home_locate(&home, &err), -1);
        assert_contains(err.message, "SANDLOT_HOME");
    }
}

static void the_home_is_private(void **state)
{
    struct home home = {"a/state", "b/cache"};
    assert_ok(home_create(&home, &err));
    assert_ok(home_create(&home, &err));
    const char *folders[] = {home.state, home.cache, HOME_SESSIONS(&home), HOME_LAYERS(&home)};
    for (EACH(it, folders)) {
        struct stat status;
        assert_ok(stat(*it, &status));
        assert_int_equal(status.st_mode & 0777, 0700);
    }
}

/* A process does not see its own POSIX locks, so a child looks. A NULL `url` is no daemon. */
static bool others_see(const char *url)
{
    pid_t daemon = getpid(), child = fork();
    if (child == 0) {
        struct daemon_address address;
        if (!home_find_daemon(&here, &address))
            _exit(url != NULL);
        _exit(!url || address.pid != daemon || !text_equal(address.url, url) ||
              home_lock_daemon(&here, &err) >= 0 || err.status != 409);
    }
    return exit_code_of(child) == 0;
}

static void only_a_living_daemon_is_found(void **state)
{
    assert_true(others_see(NULL));
    auto_fd lock = home_lock_daemon(&here, &err);
    assert_ok(home_announce_url(lock, "a long address", &err));
    assert_true(others_see("a long address"));
    fd_drop(&lock);
    assert_true(others_see(NULL));

    lock = home_lock_daemon(&here, &err);
    assert_true(others_see(""));
    assert_ok(home_announce_url(lock, "short", &err));
    assert_true(others_see("short"));
    assert_ok(home_announce_url(lock, "", &err));
    assert_true(others_see(""));
}

RUN_TESTS(TEST(keyfiles_as_editors_save_them), TEST(keyfile_errors_name_their_line),
          TEST_IN_SCRATCH(later_sources_win), TEST(a_bad_value_changes_nothing),
          TEST_IN_SCRATCH(a_path_becomes_absolute), TEST(a_proxys_password_is_not_quoted),
          TEST_IN_SCRATCH(a_bad_setting_names_its_source), TEST_IN_SCRATCH(where_the_home_is),
          TEST_IN_SCRATCH(the_home_is_private), TEST_IN_SCRATCH(only_a_living_daemon_is_found))
