// What the load generator and its upstream agree on: each name has one right answer, which both can work out.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define BATCH 64
#define PACKET 600
#define HEADER 12

static inline int get16(const uint8_t *at) { return at[0] << 8 | at[1]; }
static inline void put16(uint8_t *at, int value) { at[0] = value >> 8, at[1] = value; }

static inline void die(const char *what) {
  perror(what);
  exit(1);
}

static inline struct addrinfo *address_of(const char *host, const char *port) {
  struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM}, *found;
  if (getaddrinfo(host, port, &hints, &found)) die(host);
  return found;
}

static inline void enlarge_buffers(int fd) {
  int size = 4 << 20;
  setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof size);
  setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof size);
}

// The last four bytes of a name's address.
static inline uint32_t address_hash(const uint8_t *name, int length) {
  uint32_t hash = 2166136261u;
  for (int index = 0; index < length; index++) hash = (hash ^ (name[index] | 0x20)) * 16777619u;
  return htonl(0x0b000000 | (hash & 0xffffff));
}

// An outside name with a search domain after it does not exist.
static inline bool is_missing(const uint8_t *name, int length) {
  const uint8_t *label = memmem(name, length, "\7example", 8);
  return label && label[8] != 0;
}
