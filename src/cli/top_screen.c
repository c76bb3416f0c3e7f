#include "cli/top_screen.h"

#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "base/text.h"
#include "base/thread.h"
#include "cli/output.h"
#include "cli/signals.h"

/* The other screen, without a cursor, where a long line is cut and does not wrap. */
#define SCREEN_ENTER "\033[?1049h\033[?25l\033[?7l"
#define SCREEN_LEAVE "\033[?7h\033[?25h\033[?1049l"
#define SCREEN_CLEAR "\033[H\033[J"
/* The head, a blank line, the titles and the foot. */
#define FIXED_LINES 5
/* What the columns after the name take: the figures, then the project, then all. */
#define FIGURES_WIDTH 50
#define PROJECT_WIDTH 16
#define DETAILS_WIDTH 18
#define NODE_WIDTH 16
#define NAME_WIDTH_MIN 12

/* Readings are taken by a thread, so that keys and signals work while the server hangs. */
struct feed {
    struct client client;
    int64_t interval_ms;
    int news_fd;

    pthread_mutex_t lock;
    json_t *reading;    /* the last that succeeded */
    struct error fault; /* of the last try; its status is 0 if there was none */
};

static void *take_readings(void *argument)
{
    struct feed *feed = argument;
    for (int64_t pause = MIN(feed->interval_ms, TOP_FIRST_INTERVAL_MS);;
         pause = feed->interval_ms) {
        sleep_ms(pause);
        struct error err;
        json_t *reading = top_take_reading(&feed->client, feed->reading, &err);
        HOLD(&feed->lock);
        feed->fault = reading ? (struct error){0} : err;
        if (reading) {
            json_decref(feed->reading);
            feed->reading = reading;
        }
        eventfd_write(feed->news_fd, 1);
    }
    return NULL;
}

static void cut_text(json_t *row, const char *field, int width)
{
    const char *text = json_text_at(row, field);
    if (strlen(text) > (size_t)width)
        json_object_set_new(row, field, json_sprintf("%.*s~", width - 1, text));
}

/* A narrow screen loses the node first, then the details, the project, then the end of the name. */
static void fit_rows(json_t *rows, int width)
{
    size_t i;
    json_t *row;
    int longest = 0, room = width - FIGURES_WIDTH;
    json_array_foreach (rows, i, row)
        longest = MAX(longest, (int)strnlen(json_text_at(row, "name"), (size_t)width));
    json_array_foreach (rows, i, row) {
        cut_text(row, "name", MAX(room, NAME_WIDTH_MIN));
        cut_text(row, "project", PROJECT_WIDTH - 2);
        cut_text(row, "nodeName", NODE_WIDTH - 2);
        if (room - longest < PROJECT_WIDTH + DETAILS_WIDTH + NODE_WIDTH)
            json_object_del(row, "nodeName");
        if (room - longest < PROJECT_WIDTH)
            json_object_del(row, "project");
        if (room - longest < PROJECT_WIDTH + DETAILS_WIDTH) {
            json_object_del(row, "isolation");
            json_object_del(row, "vcpus");
        }
    }
}

static void draw(const struct args *args, struct feed *feed, const struct top_order *order)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    int width = size.ws_col ? size.ws_col : 80, height = size.ws_row ? size.ws_row : 24;
    HOLD(&feed->lock);
    auto_json *rows = top_sorted_rows(feed->reading, order, (size_t)MAX(1, height - FIXED_LINES));
    size_t hidden =
        json_array_size(json_object_get(feed->reading, "sandboxes")) - json_array_size(rows);
    fit_rows(rows, width);
    fputs(SCREEN_CLEAR, stdout);
    top_print(args, feed->reading, rows);
    text_make_printable(feed->fault.message);
    if (feed->fault.status) {
        printf("%sNot up to date: %s", style(STYLE_BAD), feed->fault.message);
    } else {
        printf("%s%sBy %s. Sort: c cpu, m memory, n network, a name. q quits", style(STYLE_DIM),
               hidden > 0 ? PATH("%zu more. ", hidden) : "", order->name);
    }
    fputs(style(STYLE_PLAIN), stdout);
    fflush(stdout);
}

struct screen {
    bool has_keys;
    struct termios mode; /* as it was found */
};

static void screen_enter(struct screen *screen)
{
    screen->has_keys = tcgetattr(STDIN_FILENO, &screen->mode) == 0;
    struct termios mode = screen->mode;
    mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    mode.c_cc[VMIN] = 1;
    mode.c_cc[VTIME] = 0;
    if (screen->has_keys)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &mode);
    fputs(SCREEN_ENTER, stdout);
}

static void screen_leave(struct screen *screen)
{
    fputs(SCREEN_LEAVE, stdout);
    fflush(stdout);
    if (screen->has_keys)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &screen->mode);
}

/* Returns false to quit. A sequence such as an arrow's is read whole, and means nothing. */
static bool read_keys(const struct top_order **order)
{
    char keys[64];
    ssize_t count = read(STDIN_FILENO, keys, sizeof keys);
    for (ssize_t k = 0; k < count && keys[k] != '\033'; k++) {
        if (keys[k] == 'q')
            return false;
        const struct top_order *chosen = top_order_of_key(keys[k]);
        if (chosen)
            *order = chosen;
    }
    return count > 0;
}

/* Returns the signal if it ends us, or 0. */
static int take_signal(int signal_fd, struct screen *screen)
{
    struct signalfd_siginfo signal;
    if (read(signal_fd, &signal, sizeof signal) != sizeof signal || signal.ssi_signo == SIGWINCH)
        return 0;
    if (signal.ssi_signo != SIGTSTP)
        return (int)signal.ssi_signo;
    screen_leave(screen);
    raise(SIGSTOP);
    screen_enter(screen);
    return 0;
}

static int show_live(const struct args *args, struct feed *feed, const struct top_order *order,
                     struct error *err)
{
    sigset_t signals = signals_held();
    sigaddset(&signals, SIGWINCH);
    sigaddset(&signals, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    auto_fd signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (signal_fd < 0 || (feed->news_fd = eventfd(0, EFD_CLOEXEC)) < 0 ||
        thread_start(take_readings, feed, NULL) < 0)
        return fail_internal(err, "start watching: %m");
    /* A frame in one write does not flicker. */
    static char frame[64 * KIB];
    setvbuf(stdout, frame, _IOFBF, sizeof frame);

    struct screen screen = {0};
    screen_enter(&screen);
    int ended_by = 0;
    while (!ended_by) {
        draw(args, feed, order);
        struct pollfd fds[] = {{screen.has_keys ? STDIN_FILENO : -1, POLLIN, 0},
                               {signal_fd, POLLIN, 0},
                               {feed->news_fd, POLLIN, 0}};
        poll(fds, ARRAY_LEN(fds), -1);
        if (fds[0].revents && !read_keys(&order))
            break;
        if (fds[1].revents)
            ended_by = take_signal(signal_fd, &screen);
        if (fds[2].revents)
            eventfd_read(feed->news_fd, &(eventfd_t){0});
    }
    screen_leave(&screen);
    /* The feed may be in a call, so the libraries' exit handlers must not run. */
    _exit(ended_by ? 128 + ended_by : 0);
}

int top_show_live(const struct args *args, struct client *client, json_t *first,
                  const struct top_order *order, int64_t interval_ms, struct error *err)
{
    struct feed feed = {client_copy(client), interval_ms, .lock = PTHREAD_MUTEX_INITIALIZER,
                        .reading = first};
    client_close(client);
    return show_live(args, &feed, order, err);
}
