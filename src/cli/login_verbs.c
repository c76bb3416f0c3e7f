/* Verbs that choose the server which the others talk to. */
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/prompt.h"
#include "http/tcp.h"

static int ask_for_token(struct client *client, struct error *err)
{
    char line[CLIENT_TOKEN_SIZE + 2];
    if (!prompt_hidden(PATH("Token for %s", client->url), line, sizeof line))
        return fail_usage(err, "login needs a token, on stdin or in --token");
    return client_set_token(client, line, err);
}

static int check_transport(const struct client *client, const struct args *args, struct error *err)
{
    if (client->server.secure)
        return 0;
    if (*client->ca_file)
        return fail_usage(err, "--ca needs an https URL");
    if (args_value(args, "insecure"))
        return 0;
    /* Any other name could point elsewhere tomorrow. */
    const char *host = client->server.host;
    bool fixed = text_equal(host, "localhost") || strchr(host, ':') ||
                 strspn(host, "0123456789.") == strlen(host);
    struct tcp_address address;
    if (fixed && tcp_resolve(client->server.address, &address, err) == 0 &&
        tcp_is_loopback(&address))
        return 0;
    return fail_usage(err, "http would send the token to %s in the clear; use https, or --insecure",
                      host);
}

static int login(const struct home *home, const struct args *args, struct error *err)
{
    const char *url = args->words[0], *ca = args_value(args, "ca");
    const char *token = args_value(args, "token");
    auto_free char *ca_file = ca ? realpath(ca, NULL) : NULL;
    if (ca && !ca_file)
        return fail_input(err, "%s: %m", ca);
    auto_client client = {0};
    if (client_open_remote(strstr(url, "://") ? url : PATH("https://%s", url),
                           ca_file ? ca_file : "", &client, err) < 0)
        return fail_usage(err, "%s", err->message);
    if (check_transport(&client, args, err) < 0 ||
        (token ? client_set_token(&client, token, err) : ask_for_token(&client, err)) < 0)
        return -1;
    auto_json *status = client_call(&client, "GET", "/sandlot/v1/status", NULL, err);
    if (!status)
        return -1;
    if (!*json_text_at(status, "version"))
        return fail_input(err, "%s is not a Sandlot server", client.url);

    auto_json *saved =
        json_pack("{ss ss ss}", "url", client.url, "token", client.token, "ca", client.ca_file);
    if (!saved)
        return fail_usage(err, "--ca needs a path in UTF-8");
    if (dir_create(home->state, 0700) < 0 || json_replace_file(HOME_LOGIN(home), saved) < 0)
        return fail_internal(err, "write %s: %m", HOME_LOGIN(home));
    static const struct column columns[] = {
        {"server", "url"},      {"version", "version"}, {"token", "token.name"},
        {"kind", "token.kind"}, {"project", "project"}, {0},
    };
    json_put_text(status, "url", client.url);
    print_report(args, status, columns);
    if (text_equal(json_text_at(json_object_get(status, "token"), "kind"), "admin"))
        log_line("this is an admin's token; give programs another, with `sandlot env --token`");
    return 0;
}

const struct verb verb_login = {
    .name = "login",
    .words = "URL",
    .summary = "Use a remote server from now on",
    .details = "The token is asked for, or read from stdin, and is kept in $SANDLOT_HOME.\n"
               "serve, shutdown, prepare and doctor stay local.\n",
    .flags = {(const struct flag[]){
                  {"token", 0, "TOKEN", "the token, though other users can see arguments"},
                  {"ca", 0, "FILE", "trust these PEM certificates, not the system's"},
                  {"insecure", 0, NULL, "allow plain http beyond loopback"},
                  {0}},
              json_flags},
    .min_words = 1,
    .max_words = 1,
    .local = true,
    .run = login,
};

static int logout(const struct home *home, const struct args *args, struct error *err)
{
    if (unlink(HOME_LOGIN(home)) == 0)
        return 0;
    if (errno != ENOENT)
        return fail_internal(err, "remove %s: %m", HOME_LOGIN(home));
    log_line("there was no login");
    return 0;
}

const struct verb verb_logout = {
    .name = "logout",
    .summary = "Forget the remote server and its token, and use the local daemon again",
    .details = "The token stays valid until `sandlot token revoke`.\n",
    .local = true,
    .run = logout,
};
