#include "cli/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "cli/output.h"

#define REDRAW_MS 100
#define BAR_WIDTH 24

struct progress progress_begin(bool silent)
{
    return (struct progress){.visible = !silent && is_capable_terminal(STDERR_FILENO),
                             .began = monotonic_ms()};
}

static void draw(const struct progress *progress)
{
    auto_buf line = {0};
    if (progress->label)
        buf_printf(&line, "%-12s ", progress->label);
    if (progress->total_bytes > 0) {
        double part = MIN((double)progress->bytes / (double)progress->total_bytes, 1);
        buf_add_text(&line, "[");
        for (int i = 0; i < BAR_WIDTH; i++)
            buf_add_text(&line, i < (int)(part * BAR_WIDTH) ? "#" : "-");
        buf_printf(&line, "] %3d%%  ", (int)(part * 100));
    }
    if (progress->bytes > 0)
        format_bytes(progress->bytes, &line);
    int64_t elapsed = progress->drawn - progress->began;
    if (progress->bytes > 0 && elapsed >= REDRAW_MS) {
        buf_add_text(&line, "  ");
        format_bytes(progress->bytes / elapsed * 1000, &line);
        buf_add_text(&line, "/s");
    }
    if (progress->files > 1)
        buf_printf(&line, "  %" PRId64 " files", progress->files);
    /* A line that wraps could not be drawn over. */
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    dprintf(STDERR_FILENO, "\r%.*s\033[K", (size.ws_col ? size.ws_col : 80) - 1, line.data);
}

void progress_add(struct progress *progress, int64_t bytes)
{
    progress->bytes += bytes;
    if (progress->visible && monotonic_ms() - progress->drawn >= REDRAW_MS) {
        progress->drawn = monotonic_ms();
        draw(progress);
    }
}

void progress_end(struct progress *progress)
{
    if (progress->drawn)
        dprintf(STDERR_FILENO, "\r\033[K");
}
