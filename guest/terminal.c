#include "terminal.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/scope.h"

int terminal_open(uid_t owner, char ret_path[TERMINAL_PATH_SIZE])
{
    auto_fd master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    struct termios modes;
    if (master < 0 || unlockpt(master) < 0 ||
        ptsname_r(master, ret_path, TERMINAL_PATH_SIZE) != 0 ||
        chown(ret_path, owner, (gid_t)-1) < 0 || tcgetattr(master, &modes) < 0)
        return -1;
    /* So that backspace erases a whole character. */
    modes.c_iflag |= IUTF8;
    return tcsetattr(master, TCSANOW, &modes) < 0 ? -1 : fd_take(&master);
}

void terminal_resize(int master, unsigned size)
{
    struct winsize window = {.ws_col = (uint16_t)(size >> 16), .ws_row = (uint16_t)size};
    ioctl(master, TIOCSWINSZ, &window);
}
