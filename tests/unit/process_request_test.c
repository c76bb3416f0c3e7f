#include "unit.h"

#include "core/process_request.h"

#define TRUST "=/etc/ssl/certs/ca-certificates.crt',"
#define TRUST_BUT_PIP                                                                              \
    "'SSL_CERT_FILE" TRUST "'CURL_CA_BUNDLE" TRUST "'REQUESTS_CA_BUNDLE" TRUST                     \
    "'AWS_CA_BUNDLE" TRUST "'GIT_SSL_CAINFO" TRUST "'NPM_CONFIG_CAFILE" TRUST                      \
    "'NODE_EXTRA_CA_CERTS" TRUST "'CARGO_HTTP_CAINFO" TRUST                                        \
    "'GRPC_DEFAULT_SSL_ROOTS_FILE_PATH" TRUST
#define ALL_TRUST TRUST_BUT_PIP "'PIP_CERT" TRUST "'NODE_USE_SYSTEM_CA=1',"

static json_t *request_for(const char *image_cwd, const json_t *sandbox_env,
                           struct process_wish wish)
{
    auto_json *image =
        parse_json("{'user':'u', 'uid':1000, 'gid':1001, 'home':'/h', 'env':{'PATH':'/bin'}}");
    json_put_text(image, "cwd", image_cwd);
    auto_json *before = json_deep_copy(image);
    wish.command = "sh";
    json_t *request = process_request(image, sandbox_env, &wish);
    assert_true(json_equal(image, before));
    return request;
}

static void the_defaults_are_the_images_and_not_the_hosts(void **state)
{
    setenv("HOST_SECRET", "1", 1);
    auto_json *request = request_for("/w", NULL, (struct process_wish){0});
    assert_json(request,
                "{'argv':['sh'], 'env':['HOME=/h','USER=u','LOGNAME=u'," ALL_TRUST "'PATH=/bin'],"
                "'cwd':'/w', 'attachStdin':false, 'user':'u', 'uid':1000, 'gid':1001,"
                "'timeout':0,"
                "'terminalSize':0, 'tool':false}");
}

static void sudo_is_root_and_names_the_user(void **state)
{
    auto_json *args = parse_json("['-c','']");
    struct process_wish wish = {.args = args, .sudo = true, .attach_stdin = true, .timeout_ms = 5};
    auto_json *request = request_for("/w", NULL, wish);
    assert_json(request, "{'argv':['sh','-c',''], 'env':['HOME=/root','USER=root','LOGNAME=root',"
                         "'SUDO_USER=u','SUDO_UID=1000','SUDO_GID=1001'," ALL_TRUST
                         "'PATH=/bin'], 'cwd':'/w',"
                         "'attachStdin':true, 'user':'root', 'uid':0, 'gid':0, 'timeout':5,"
                         "'terminalSize':0, 'tool':false}");
}

static void later_environments_win(void **state)
{
    auto_json *sandbox = parse_json("{'PATH':'/sandbox', 'A':'sandbox'}");
    auto_json *caller = parse_json("{'A':'', 'PIP_CERT':'/own', 'HOME':'=%s é'}");
    auto_json *request = request_for("/w", sandbox, (struct process_wish){.env = caller});
    assert_json(json_object_get(request, "env"),
                "['HOME==%s é','USER=u','LOGNAME=u'," TRUST_BUT_PIP
                "'PIP_CERT=/own','NODE_USE_SYSTEM_CA=1','PATH=/sandbox','A=']");
    assert_json(sandbox, "{'PATH':'/sandbox', 'A':'sandbox'}");
}

static void a_relative_directory_starts_at_the_images(void **state)
{
    static const char *const cases[][3] = {
        {"/w", "", "/w"}, {"/w", "/a", "/a"}, {"/w", "a/b", "/w/a/b"}, {"/", "a", "/a"}};
    for (EACH(it, cases)) {
        auto_json *request = request_for((*it)[0], NULL, (struct process_wish){.cwd = (*it)[1]});
        assert_string_equal(json_text_at(request, "cwd"), (*it)[2]);
    }
}

RUN_TESTS(TEST(the_defaults_are_the_images_and_not_the_hosts),
          TEST(sudo_is_root_and_names_the_user), TEST(later_environments_win),
          TEST(a_relative_directory_starts_at_the_images))
