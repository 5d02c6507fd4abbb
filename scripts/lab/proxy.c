// A transparent DNS proxy, which behaves on the wire as Cilium's does: proxy PORT MARK. It asks the address that each
// packet was sent to, and replies in that address's name, with the mark on its packets.
#include "dns-tool.h"
#include <signal.h>
#include <sys/epoll.h>

#define SLOTS 900
#define UDP_HEADER 8

typedef union {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
} address_t;

static struct {
  int fd;
  address_t client, server;
} flights[SLOTS];
static int family, mark, events;

static int transparent_socket(int type, int protocol) {
  int fd = socket(family, type, protocol), on = 1;
  if (fd < 0) die("socket");
  if (family == AF_INET6 && type != SOCK_RAW) setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
  if (family == AF_INET) setsockopt(fd, IPPROTO_IP, IP_TRANSPARENT, &on, sizeof on);
  else setsockopt(fd, IPPROTO_IPV6, IPV6_TRANSPARENT, &on, sizeof on);
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (setsockopt(fd, SOL_SOCKET, SO_MARK, &mark, sizeof mark)) die("mark");
  return fd;
}

static int listening_socket(int type, const char *port) {
  struct addrinfo *self = address_of(family == AF_INET ? "0.0.0.0" : "::", port);
  int fd = transparent_socket(type, 0);
  if (bind(fd, self->ai_addr, self->ai_addrlen) || (type == SOCK_STREAM && listen(fd, 1024))) die("bind");
  return fd;
}

static void watch(int fd, int slot) {
  epoll_ctl(events, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.u32 = slot}});
}

// Each query gets a socket of its own, and the oldest one makes room.
static void pass_query(int listener) {
  static int turn;
  int slot = turn++ % SLOTS;
  uint8_t query[PACKET], control[64];
  struct msghdr message = {&flights[slot].client, sizeof(address_t), &(struct iovec){query, PACKET}, 1, control, 64};
  int length = recvmsg(listener, &message, 0);
  struct cmsghdr *destination = CMSG_FIRSTHDR(&message);
  if (length < 0 || !destination) return;
  memcpy(&flights[slot].server, CMSG_DATA(destination), destination->cmsg_len - CMSG_LEN(0));
  if (flights[slot].fd) close(flights[slot].fd);
  int fd = flights[slot].fd = socket(family, SOCK_DGRAM | SOCK_NONBLOCK, 0);
  watch(fd, slot);
  if (connect(fd, &flights[slot].server.any, sizeof(address_t)) == 0) send(fd, query, length, 0);
}

// A raw socket can send from the server's port without binding it.
static void pass_reply(int raw, int slot) {
  uint8_t packet[UDP_HEADER + 4096] = {0};
  int length = recv(flights[slot].fd, packet + UDP_HEADER, sizeof packet - UDP_HEADER, 0);
  if (length < 0) return;
  address_t client = flights[slot].client, server = flights[slot].server;
  put16(packet, ntohs(server.v4.sin_port)), put16(packet + 2, ntohs(client.v4.sin_port));
  put16(packet + 4, UDP_HEADER + length);
  client.v4.sin_port = 0;
  bool v4 = family == AF_INET;
  struct in_pktinfo from4 = {.ipi_spec_dst = server.v4.sin_addr};
  struct in6_pktinfo from6 = {.ipi6_addr = server.v6.sin6_addr};
  size_t size = v4 ? sizeof from4 : sizeof from6;
  uint64_t control[8] = {0};
  struct msghdr message = {&client, sizeof client, &(struct iovec){packet, UDP_HEADER + length}, 1, control, CMSG_SPACE(size)};
  struct cmsghdr *source = CMSG_FIRSTHDR(&message);
  *source = (struct cmsghdr){CMSG_LEN(size), v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_PKTINFO : IPV6_PKTINFO};
  memcpy(CMSG_DATA(source), v4 ? (void *)&from4 : (void *)&from6, size);
  sendmsg(raw, &message, 0);
}

static void relay_connection(int client) {
  address_t server;
  getsockname(client, &server.any, &(socklen_t){sizeof server});
  struct pollfd ends[] = {{client, POLLIN}, {socket(family, SOCK_STREAM, 0), POLLIN}};
  alarm(60);
  if (connect(ends[1].fd, &server.any, sizeof server)) return;
  for (uint8_t bytes[4096]; poll(ends, 2, -1) > 0;) {
    int from = !ends[0].revents, length = read(ends[from].fd, bytes, sizeof bytes);
    if (length <= 0 || write(ends[!from].fd, bytes, length) < 0) return;
  }
}

static void serve_connections(int listener) {
  for (;;) {
    int client = accept(listener, NULL, NULL);
    if (client >= 0 && fork() == 0) relay_connection(client), _exit(0);
    close(client);
  }
}

int main(int count, char **args) {
  if (count < 3) return 2;
  mark = strtol(args[2], NULL, 0);
  signal(SIGCHLD, SIG_IGN);
  // There is a process for each family and protocol.
  family = fork() ? AF_INET : AF_INET6;
  int streams = listening_socket(SOCK_STREAM, args[1]), datagrams = listening_socket(SOCK_DGRAM, args[1]), on = 1;
  if (fork() == 0) serve_connections(streams);
  int raw = transparent_socket(SOCK_RAW, IPPROTO_UDP);
  setsockopt(raw, SOL_SOCKET, SO_RCVBUF, &(int){0}, sizeof(int));
  if (family == AF_INET6) setsockopt(raw, IPPROTO_IPV6, IPV6_CHECKSUM, &(int){6}, sizeof(int));
  if (family == AF_INET) setsockopt(datagrams, IPPROTO_IP, IP_RECVORIGDSTADDR, &on, sizeof on);
  else setsockopt(datagrams, IPPROTO_IPV6, IPV6_RECVORIGDSTADDR, &on, sizeof on);
  enlarge_buffers(datagrams);
  events = epoll_create1(0);
  watch(datagrams, SLOTS);
  puts("listening"), fflush(stdout);
  for (struct epoll_event event;;) {
    if (epoll_wait(events, &event, 1, -1) < 1) continue;
    if (event.data.u32 == SLOTS) pass_query(datagrams);
    else pass_reply(raw, event.data.u32);
  }
}
