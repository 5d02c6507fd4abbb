// A quick upstream for benchmarks: upstream ADDRESS PORT. The program answers A and AAAA by the rules of dns-tool.h.
#include "dns-tool.h"

#define MAX_CONNECTIONS 1000
#define STREAM 65536

static int answer(uint8_t *message, int length) {
  int end = HEADER;
  while (end < length && message[end]) end += message[end] + 1;
  int name_length = ++end - HEADER;
  if (length < HEADER) return 0;
  bool has_opt = get16(message + 10) > 0;
  message[2] |= 0x80;
  memset(message + 6, 0, 6);
  if ((message[2] & 0x78) || (end += 4) > length || end > 300) {
    message[3] = 4, message[4] = message[5] = 0;
    return HEADER;
  }
  int type = get16(message + end - 4);
  bool missing = is_missing(message + HEADER, name_length);
  message[3] = 0x80 | (missing ? 3 : 0);
  if (!missing && (type == 1 || type == 28)) {
    int size = type == 1 ? 4 : 16;
    uint32_t hash = address_hash(message + HEADER, name_length);
    memcpy(message + end, (uint8_t[]){0xc0, 12, 0, type, 0, 1, 0, 0, 14, 16, 0, size, 0x20, 1, 13, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0}, 24);
    end += 12 + size;
    memcpy(message + end - 4, &hash, 4);
    message[7] = 1;
  } else {
    static const uint8_t soa[] = {0, 0, 6, 0, 1, 0, 0, 14, 16, 0, 22, 0, 0, 0, 0, 0, 1, 0, 0, 14, 16, 0, 0, 14, 16, 0, 0, 14, 16, 0, 0, 14, 16};
    memcpy(message + end, soa, sizeof soa);
    end += sizeof soa;
    message[9] = 1;
  }
  if (!has_opt) return end;
  memcpy(message + end, (uint8_t[]){0, 0, 41, 4, 208, 0, 0, 0, 0, 0, 0}, 11);
  message[11] = 1;
  return end + 11;
}

static void serve_datagrams(int fd) {
  static uint8_t packets[BATCH][PACKET];
  struct sockaddr_in6 peers[BATCH];
  struct iovec parts[BATCH];
  struct mmsghdr messages[BATCH];
  for (int index = 0; index < BATCH; index++) {
    parts[index] = (struct iovec){packets[index], PACKET};
    messages[index].msg_hdr = (struct msghdr){&peers[index], sizeof *peers, &parts[index], 1};
  }
  int count = recvmmsg(fd, messages, BATCH, MSG_DONTWAIT, NULL);
  for (int index = 0; index < count; index++) parts[index].iov_len = answer(packets[index], messages[index].msg_len);
  if (count > 0) sendmmsg(fd, messages, count, 0);
}

typedef struct {
  uint8_t bytes[STREAM];
  int length;
} stream_t;

static bool serve_stream(int fd, stream_t *in) {
  static uint8_t out[8 * STREAM];
  int got = read(fd, in->bytes + in->length, STREAM - in->length), at = 0, written = 0;
  if (got <= 0) return false;
  for (in->length += got; at + 2 <= in->length && at + 2 + get16(in->bytes + at) <= in->length;) {
    int size = get16(in->bytes + at);
    if (size > PACKET || size < HEADER) return false;
    memcpy(out + written + 2, in->bytes + at + 2, size);
    int reply = answer(out + written + 2, size);
    put16(out + written, reply);
    written += 2 + reply, at += 2 + size;
  }
  memmove(in->bytes, in->bytes + at, in->length -= at);
  return send(fd, out, written, MSG_NOSIGNAL) == written;
}

int main(int count, char **args) {
  if (count != 3) return 2;
  struct addrinfo *address = address_of(args[1], args[2]);
  static struct pollfd fds[MAX_CONNECTIONS];
  static stream_t streams[MAX_CONNECTIONS];
  int on = 1, used = 2;
  for (int index = 0; index < 2; index++) {
    int fd = socket(address->ai_family, index ? SOCK_STREAM : SOCK_DGRAM, 0);
    if (index) setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    else enlarge_buffers(fd);
    if (bind(fd, address->ai_addr, address->ai_addrlen) || (index && listen(fd, 1024))) die("bind");
    fds[index] = (struct pollfd){fd, POLLIN};
  }
  puts("listening"), fflush(stdout);
  while (poll(fds, used, -1) >= 0) {
    if (fds[0].revents) serve_datagrams(fds[0].fd);
    for (int index = 2; index < used; index++) {
      if (fds[index].revents && !serve_stream(fds[index].fd, &streams[index])) close(fds[index].fd), fds[index].fd = -1;
    }
    if (!fds[1].revents) continue;
    int slot = 2, fd = accept(fds[1].fd, NULL, NULL);
    while (slot < used && fds[slot].fd >= 0) slot++;
    if (slot == MAX_CONNECTIONS) close(fd);
    else fds[slot] = (struct pollfd){fd, POLLIN}, streams[slot].length = 0, used += slot == used;
  }
}
