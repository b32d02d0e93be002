#include "base/http.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Gives the host of "HOST[:PORT]" without its brackets, to be freed, and points `ret_rest` behind it. */
static char *split_host(const char *text, const char **ret_rest) {
    const char *bracket = text[0] == '[' ? strchr(text, ']') : NULL;
    *ret_rest = bracket ? bracket + 1 : text + strcspn(text, ":");
    return span_dup(bracket ? span_at(text + 1, (size_t)(bracket - text - 1))
                            : span_at(text, (size_t)(*ret_rest - text)));
}

static bool is_port_suffix(const char *text) {
    if (text[0] != ':')
        return false;
    size_t digits = strspn(text + 1, "0123456789");
    return digits > 0 && !text[1 + digits] && strtol(text + 1, NULL, 10) <= UINT16_MAX;
}

int http_address_parse(const char *text, struct http_address *ret, struct error *err) {
    const char *rest;
    CLEANUP(free_pointer) char *host = split_host(text, &rest);
    if (!host[0] || !is_port_suffix(rest))
        return fail(err, EINVAL,
                    "--http is \"%s\", and must be ADDR:PORT, as in 127.0.0.1:9100, [::1]:9100 or, for every "
                    "interface, 0.0.0.0:9100",
                    text);
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int problem = getaddrinfo(host, rest + 1, &hints, &found);
    if (problem)
        return fail(err, EINVAL, "--http names the host \"%s\": %s", host, gai_strerror(problem));
    *ret = (struct http_address){.text = text, .len = found->ai_addrlen};
    memcpy(&ret->socket, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}

static bool is_loopback_v4(struct in_addr address) {
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool http_address_is_loopback(const struct http_address *address) {
    if (address->socket.ss_family == AF_INET)
        return is_loopback_v4(((const struct sockaddr_in *)&address->socket)->sin_addr);
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)&address->socket)->sin6_addr);
}

bool http_host_is_loopback(const char *host) {
    const char *rest;
    CLEANUP(free_pointer) char *name = split_host(host, &rest);
    struct in_addr v4;
    struct in6_addr v6;
    if (*rest && !is_port_suffix(rest))
        return false;
    return strcasecmp(name, "localhost") == 0 || (inet_pton(AF_INET, name, &v4) == 1 && is_loopback_v4(v4)) ||
           (inet_pton(AF_INET6, name, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}
