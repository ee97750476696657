#include "launcher/sandbox/listeners.h"

#include <errno.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "launcher/os/packet.h"
#include "launcher/sandbox/capture.h"
#include "launcher/sandbox/namespaces.h"
#include "proxy/net/socket_address.h"

static bool bring_loopback_up(struct error *err)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) != 0)
        return namespaces_refused(err, "bring up the loopback interface");
    close(fd);
    return true;
}

bool listeners_add(struct policy_port port, enum listener_kind kind,
                   struct server_listener *listeners, size_t *count, struct error *err)
{
    for (size_t i = 0; i < (port.has_address ? 1 : COUNT_OF(address_localhost)); i++) {
        const struct address *address = port.has_address ? &port.address : &address_localhost[i];
        int fd = socket_listen(address, port.port, kind == LISTENER_DNS ? SOCK_DGRAM : SOCK_STREAM);
        if (fd >= 0)
            listeners[(*count)++] = (struct server_listener){fd, kind};
        else if (errno == EADDRINUSE && kind == LISTENER_FORWARD &&
                 port.port == LISTENERS_PROXY_PORT)
            return error_set(err, "cannot listen on localhost:%u: inside, that port is the proxy's",
                             port.port);
        else if (address_is_ipv4(address) || (errno != EAFNOSUPPORT && errno != EADDRNOTAVAIL))
            return error_system(err, "cannot listen on localhost:%u", port.port);
    }
    return true;
}

bool listeners_open(const struct policy_ports *forward, struct server_listener *listeners,
                    size_t *count, struct error *err)
{
    *count = 0;
    if (!bring_loopback_up(err))
        return false;
    /* The command has no capability to bind a low port with. Where /proc/sys is read-only, as in a
     * container, low ports stay closed to it, as they are outside. */
    (void)namespaces_write_setting("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    bool captures = capture_install_rules(LISTENERS_PROXY_PORT);
    struct policy_port own = {.port = LISTENERS_PROXY_PORT};
    struct policy_port dns = {LISTENERS_PROXY_PORT, true, address_localhost[0]};
    if (!listeners_add(own, captures ? LISTENER_CAPTURE : LISTENER_PROXY, listeners, count, err))
        return false;
    if (captures && (!capture_add_routes(*count > 1, err) ||
                     !listeners_add(dns, LISTENER_DNS, listeners, count, err)))
        return false;
    for (size_t i = 0; i < forward->count; i++)
        if (!listeners_add(forward->items[i], LISTENER_FORWARD, listeners, count, err))
            return error_prefix(err, "network.forward");
    return true;
}

void listeners_forward(int socket)
{
    struct server_listener listeners[COUNT_OF(address_localhost)];
    struct policy_port port;
    struct error err = {"init is out of descriptors"};
    size_t count = 0;
    bool ok = recv(socket, &port, sizeof port, MSG_DONTWAIT) == sizeof port &&
              listeners_add(port, LISTENER_FORWARD, listeners, &count, &err);
    for (size_t i = 0; i < count; i++) {
        ok = ok && packet_send(socket, PACKET_OWN, 0, listeners[i].fd);
        close(listeners[i].fd);
    }
    if (!ok || !packet_send(socket, PACKET_OWN, 0, -1))
        packet_send_failure(socket, &err);
    close(socket);
}
