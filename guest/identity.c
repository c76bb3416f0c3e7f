#include "identity.h"

#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>

#include "base/io.h"
#include "container.h"
#include "shim.h"
#include "trust.h"
#include "wire/agent.h"
#include "wire/network.h"

static int random_fd = -1, hostname_fd = -1, hosts_fd = -1, machine_id_fd = -1;

static int name_resolver(void)
{
    auto_fd fd = shim_create("/etc", "resolv.conf");
    return io_write_at(fd, bytes_of_text("nameserver " NETWORK_GATEWAY_TEXT "\n"), 0);
}

int identity_setup(struct error *err)
{
    if (name_resolver() < 0 || (hostname_fd = shim_create("/etc", "hostname")) < 0 ||
        (hosts_fd = shim_create("/etc", "hosts")) < 0 ||
        (machine_id_fd = shim_create("/etc", "machine-id")) < 0 ||
        (random_fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC)) < 0)
        return fail_internal(err, "create the identity files: %m");
    return 0;
}

static int reseed(struct bytes entropy)
{
    union {
        struct rand_pool_info info;
        char space[sizeof(struct rand_pool_info) + AGENT_ENTROPY_SIZE];
    } pool = {.info = {.entropy_count = 8 * AGENT_ENTROPY_SIZE, .buf_size = AGENT_ENTROPY_SIZE}};
    memcpy(pool.space + sizeof pool.info, entropy.at, AGENT_ENTROPY_SIZE);
    /* New entropy only reaches the generator at its next reseed, so force one. */
    return ioctl(random_fd, RNDADDENTROPY, &pool) < 0 ? -1 : ioctl(random_fd, RNDRESEEDCRNG);
}

static int rewrite(int fd, const char *before, const char *line)
{
    auto_buf content = {0};
    buf_add_text(&content, before);
    buf_add_text(&content, line);
    buf_add_text(&content, "\n");
    return io_write_at(fd, buf_bytes(&content), 0) < 0 ? -1 : ftruncate(fd, (off_t)content.len);
}

static int set_names(const char *hostname, const char *machine_id)
{
    static const char hosts[] = "127.0.0.1\tlocalhost\n"
                                "::1\tlocalhost ip6-localhost ip6-loopback\n"
                                "127.0.1.1\t";
    if (rewrite(hostname_fd, "", hostname) < 0 || rewrite(hosts_fd, hosts, hostname) < 0)
        return -1;
    return rewrite(machine_id_fd, "", machine_id);
}

static int refresh_kernel(uint64_t ns, struct bytes entropy, const char *hostname,
                          struct error *err)
{
    struct timespec now = {(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
    if (clock_settime(CLOCK_REALTIME, &now) < 0)
        return fail_internal(err, "set the clock: %m");
    if (reseed(entropy) < 0)
        return fail_internal(err, "reseed: %m");
    if (sethostname(hostname, strlen(hostname)) < 0)
        return fail_internal(err, "set the host name: %m");
    return 0;
}

/* Or guest root could take these from us, and change a layer under the host's overlay. */
static void close_shim(void)
{
    fd_drop(&hostname_fd);
    fd_drop(&hosts_fd);
    fd_drop(&machine_id_fd);
    trust_close();
}

int identity_refresh(struct bytes request, struct error *err)
{
    uint64_t ns;
    struct bytes entropy;
    const char *hostname, *machine_id, *authority, *extra_certificates;
    if (!bytes_take_uint(&request, 8, &ns) || !bytes_take(&request, AGENT_ENTROPY_SIZE, &entropy) ||
        !bytes_take_text(&request, &hostname) || !bytes_take_text(&request, &machine_id) ||
        !bytes_take_text(&request, &authority) || !bytes_take_text(&request, &extra_certificates))
        return fail_internal(err, "malformed refresh request");
    if (!in_container && refresh_kernel(ns, entropy, hostname, err) < 0)
        return -1;
    if (set_names(hostname, machine_id) < 0)
        return fail_internal(err, "write the host name: %m");
    if (trust_install(authority, extra_certificates, err) < 0)
        return -1;
    if (in_container)
        close_shim();
    return 0;
}
