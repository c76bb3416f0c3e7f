#include <fcntl.h>
#include <stdio.h>

#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/connection.h"
#include "cli/output.h"

/* A server's answer goes into HTML, and on to a browser. */
static bool is_plain_link(const char *url)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~:/[]#=%";
    return (text_after(url, "http://") || text_after(url, "https://")) &&
           url[strspn(url, allowed)] == '\0';
}

static const char *opener(void)
{
    const char *chosen = getenv("BROWSER");
    if (chosen && *chosen)
        return chosen;
    return getenv("DISPLAY") || getenv("WAYLAND_DISPLAY") ? "xdg-open" : NULL;
}

/* Through a private file, since other users can read a program's arguments. */
static int open_browser(const struct home *home, const char *name, const char *url,
                        struct error *err)
{
    char program[PATH_MAX];
    if (!process_find(name, program))
        return fail_input(err, "there is no program %s", name);
    const char *path = PATH("%s/dashboard.html", home->state);
    auto_buf page = {0};
    buf_printf(&page,
               "<!doctype html><title>Sandlot</title>\n"
               "<meta http-equiv=\"refresh\" content=\"0;url=%s\">\n",
               url);
    if (file_replace(path, buf_bytes(&page), 0600) < 0)
        return fail_internal(err, "write %s: %m", path);
    struct process_spec spec = {
        .path = program,
        .argv = (const char *[]){name, path, NULL},
        .fds = (int[]){-1, -1, -1},
        .fd_count = 3,
        .own_session = true,
    };
    return process_start(&spec, err) < 0 ? -1 : 0;
}

static int dashboard(const struct home *home, const struct args *args, struct error *err)
{
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0)
        return -1;
    auto_json *link = client_call(&client, "POST", "/sandlot/v1/dashboard/links", NULL, err);
    if (!link)
        return -1;
    const char *fragment = strchr(json_text_at(link, "url"), '#');
    /* A remote server may not know by which name we reach it. */
    const char *url = PATH("%s/dashboard%s", client.url, fragment ? fragment : "");
    if (!fragment || !is_plain_link(url))
        return fail_input(err, "the server's link is malformed");
    json_put_text(link, "url", url);
    if (args_value(args, "json")) {
        print_json(link);
        return 0;
    }
    print_line(url);
    const char *name = args_value(args, "no-open") ? NULL : opener();
    if (name && open_browser(home, name, url, err) < 0)
        log_line("no browser was opened: %s", err->message);
    log_line("the link signs one browser in, within 5 minutes");
    return 0;
}

const struct verb verb_dashboard = {
    .name = "dashboard",
    .summary = "Open the dashboard in a browser, signed in",
    .details = "Prints a link that works once, and opens it with $BROWSER or xdg-open.\n"
               "The browser can then do what your token can, for 12 hours.\n",
    .flags = {(const struct flag[]){{"no-open", 0, NULL, "only print the link"}, {0}}, json_flags},
    .run = dashboard,
};
