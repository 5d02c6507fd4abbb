// A load generator that checks every answer: load ADDRESS PORT FILE [key=value...]. The result is one JSON object.
//   seconds=N  how long to send          count=N   or stop after this many
//   window=N   queries in flight         rate=N    or this many a second, whatever comes back
//   tcp=N      over N connections        ports=1   a new source port for each lookup (IPv4; needs root)
//   exact=0    accept any NOERROR with an answer, instead of the one that dns-tool.h gives
// Each line of FILE is NAME TYPE FLAGS. Flags: e for EDNS, u for a first label made unique, n to start a new lookup.
#include "dns-tool.h"
#include <signal.h>
#include <sys/resource.h>

#define IDS 65536
#define MAX_SOCKETS 16
#define LATENCY_STEPS 100000 // Microseconds.
#define LOST_AFTER 1.0
#define UNIQUE_BYTES 8
// With ports=1, a rule must send replies for the 28,000 ports from this one on to this one.
#define RAW_FIRST_PORT 2000

typedef struct {
  uint8_t *bytes, length, name_length, unique, starts_lookup, missing;
  uint32_t hash;
} query_t;

static query_t *queries;
static long query_count, sent, answered, wrong, lost, oldest, in_flight;
static struct {
  double sent_at;
  uint32_t hash;
  query_t *query;
} flights[IDS];
static uint32_t latencies[LATENCY_STEPS + 1];
static bool exact;
static volatile sig_atomic_t stopping;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static double setting(char **args, const char *key, double fallback) {
  for (size_t length = strlen(key); *args; args++) {
    if (!strncmp(*args, key, length) && (*args)[length] == '=') return atof(*args + length + 1);
  }
  return fallback;
}

static void read_queries(const char *path) {
  FILE *file = fopen(path, "r");
  char name[200], flags[8];
  if (!file || !(queries = malloc(sizeof *queries << 21))) die(path);
  for (int type; query_count < 1 << 21 && fscanf(file, "%199s %d %7s", name, &type, flags) == 3;) {
    uint8_t bytes[256] = {0, 0, 1, 0, 0, 1};
    int at = HEADER;
    for (char *label = strtok(name, "."); label; label = strtok(NULL, ".")) at += sprintf((char *)bytes + at, "%c%s", (int)strlen(label), label);
    int name_length = ++at - HEADER;
    put16(bytes + at, type), put16(bytes + at + 2, 1), at += 4;
    if (strchr(flags, 'e')) memcpy(bytes + at, (uint8_t[]){0, 0, 41, 4, 208}, 5), at += 11, bytes[11] = 1;
    queries[query_count++] = (query_t){memcpy(malloc(at), bytes, at), at, name_length, !!strchr(flags, 'u'), !!strchr(flags, 'n'),
                                       is_missing(bytes + HEADER, name_length), address_hash(bytes + HEADER, name_length)};
  }
}

static query_t *write_query(uint8_t *out, double time) {
  static uint64_t serial;
  if (!serial) serial = (uint64_t)(time * 1e6) * 7;
  query_t *query = &queries[sent % query_count];
  int id = sent++ % IDS;
  if (flights[id].query) lost++, in_flight--;
  memcpy(out, query->bytes, query->length);
  put16(out, id);
  serial += query->unique;
  for (int index = 0; query->unique && index < UNIQUE_BYTES; index++) out[HEADER + 1 + index] = "abcdefghijklmnopqrstuvwxyz012345"[serial >> 5 * index & 31];
  flights[id].sent_at = time, flights[id].query = query;
  flights[id].hash = query->unique ? address_hash(out + HEADER, query->name_length) : query->hash;
  in_flight++;
  return query;
}

static bool is_right(const uint8_t *reply, int length, const query_t *query, uint32_t hash) {
  int at = HEADER + query->name_length + 4, skipped = HEADER + (query->unique ? 1 + UNIQUE_BYTES : 0);
  if (length < at || !(reply[2] & 0x80) || memcmp(reply + skipped, query->bytes + skipped, at - skipped)) return false;
  if ((reply[3] & 15) != (query->missing ? 3 : 0) || (get16(reply + 6) == 0) != query->missing) return false;
  if (!exact || query->missing) return true;
  while (at < length && reply[at] && reply[at] < 0xc0) at += reply[at] + 1;
  at += at < length && reply[at] ? 2 : 1;
  if (at + 10 > length) return false;
  at += 10 + get16(reply + at + 8);
  return at <= length && !memcmp(reply + at - 4, &hash, 4);
}

static void take_reply(const uint8_t *reply, int length, double time) {
  int id = length >= HEADER ? get16(reply) : 0;
  if (length < HEADER || !flights[id].query) return;
  if (is_right(reply, length, flights[id].query, flights[id].hash)) answered++;
  else wrong++;
  double micros = (time - flights[id].sent_at) * 1e6;
  latencies[micros < LATENCY_STEPS ? (int)micros : LATENCY_STEPS]++;
  flights[id].query = NULL, in_flight--;
}

static void expire(double time) {
  for (; oldest < sent && (!flights[oldest % IDS].query || time - flights[oldest % IDS].sent_at > LOST_AFTER); oldest++) {
    if (flights[oldest % IDS].query) lost++, in_flight--, flights[oldest % IDS].query = NULL;
  }
}

static uint8_t packets[BATCH][PACKET];
static struct iovec parts[BATCH];
static struct mmsghdr messages[BATCH];

// With `port`, the socket is raw and we write the UDP header: opening a socket for each lookup would make us the limit.
static void send_datagrams(int fd, int count, int port, double time) {
  static int source = 0;
  int offset = port ? 8 : 0;
  for (int index = 0; index < count; index++) {
    uint8_t *packet = packets[index];
    query_t *query = write_query(packet + offset, time);
    parts[index].iov_len = offset + query->length;
    if (!port) continue;
    source = (source + query->starts_lookup * 7919) % 28000;
    put16(packet, RAW_FIRST_PORT + source), put16(packet + 2, port), put16(packet + 4, parts[index].iov_len), put16(packet + 6, 0);
  }
  // An earlier ICMP error is reported here, in place of sending.
  for (int done = 0, tries = 0, result; done < count && tries < 2 * count; tries++) {
    if ((result = sendmmsg(fd, messages + done, count - done, 0)) > 0) done += result;
  }
}

static int receive_datagrams(int fd) {
  for (int index = 0; index < BATCH; index++) parts[index].iov_len = PACKET;
  int count = recvmmsg(fd, messages, BATCH, MSG_DONTWAIT, NULL);
  double time = now();
  for (int index = 0; index < count; index++) take_reply(packets[index], messages[index].msg_len, time);
  return count;
}

static void send_stream(int fd, int count, double time) {
  uint8_t out[BATCH * 258], *at = out;
  for (; count > 0; count--, at += 2 + get16(at)) put16(at, write_query(at + 2, time)->length);
  send(fd, out, at - out, MSG_NOSIGNAL);
}

// False once the server has closed the connection.
static bool receive_stream(int fd, int slot) {
  static uint8_t held[MAX_SOCKETS][1 << 17];
  static int lengths[MAX_SOCKETS];
  uint8_t *in = held[slot];
  int got = recv(fd, in + lengths[slot], sizeof *held - lengths[slot], MSG_DONTWAIT), at = 0;
  if (got < 0 && errno == EAGAIN) return true;
  if (got <= 0) return lengths[slot] = 0;
  double time = now();
  for (lengths[slot] += got; at + 2 <= lengths[slot] && at + 2 + get16(in + at) <= lengths[slot]; at += 2 + get16(in + at)) {
    take_reply(in + at + 2, get16(in + at), time);
  }
  memmove(in, in + at, lengths[slot] -= at);
  return true;
}

static int open_socket(struct addrinfo *server, int type, int port) {
  int fd = socket(server->ai_family, type, 0), on = 1;
  struct sockaddr_in local = {AF_INET, htons(port)};
  if (port && bind(fd, (struct sockaddr *)&local, sizeof local)) die("bind");
  if (type == SOCK_STREAM) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  else enlarge_buffers(fd);
  if (connect(fd, server->ai_addr, server->ai_addrlen)) die("connect");
  return fd;
}

static double percentile(double share) {
  long left = share * (answered + wrong), step = 0;
  while (step < LATENCY_STEPS && (left -= latencies[step]) > 0) step++;
  return step;
}

static void on_signal(int signal) { stopping = signal; }

int main(int count, char **args) {
  if (count < 4) return 2;
  read_queries(args[3]);
  double seconds = setting(args, "seconds", 3), rate = setting(args, "rate", 0);
  long window = setting(args, "window", 128), limit = setting(args, "count", 1e9);
  int streams = setting(args, "tcp", 0), raw = setting(args, "ports", 0), sockets = streams ? streams : 1;
  exact = setting(args, "exact", 1);
  if (query_count == 0 || sockets > MAX_SOCKETS) return 2;
  struct addrinfo *server = address_of(args[1], args[2]);
  struct pollfd fds[MAX_SOCKETS];
  for (int slot = 0; slot < sockets; slot++) fds[slot] = (struct pollfd){open_socket(server, streams ? SOCK_STREAM : SOCK_DGRAM, raw ? RAW_FIRST_PORT : 0), POLLIN};
  int sender = raw ? socket(AF_INET, SOCK_RAW, IPPROTO_UDP) : fds[0].fd;
  // A raw socket is offered a copy of each reply. With no room, it is spared the copying.
  if (raw) setsockopt(sender, SOL_SOCKET, SO_RCVBUF, &(int){0}, sizeof(int));
  if (raw && connect(sender, server->ai_addr, server->ai_addrlen)) die("connect");
  for (int index = 0; index < BATCH; index++) parts[index].iov_base = packets[index], messages[index].msg_hdr = (struct msghdr){.msg_iov = &parts[index], .msg_iovlen = 1};
  signal(SIGTERM, on_signal);

  double start = now(), time = start, ended = 0;
  for (int turn = 0; !ended || in_flight > 0; time = now()) {
    if (!ended && (time - start >= seconds || sent >= limit || stopping)) ended = time;
    long due = ended ? 0 : rate ? (long)((time - start) * rate) + 1 - sent : window - in_flight;
    if (due > limit - sent) due = limit - sent;
    int batch = due > BATCH ? BATCH : due;
    if (batch > 0 && streams) send_stream(fds[turn++ % sockets].fd, batch, time);
    else if (batch > 0) send_datagrams(sender, batch, raw ? atoi(args[2]) : 0, time);
    // At high fixed rates we spin, since waking from sleep would be counted as the server's latency.
    int wait_ms = due > BATCH || (rate >= 5000 && !ended) ? 0 : 1;
    if (streams || receive_datagrams(fds[0].fd) <= 0) poll(fds, sockets, wait_ms);
    for (int slot = 0; slot < streams; slot++) {
      if (fds[slot].revents && !receive_stream(fds[slot].fd, slot)) close(fds[slot].fd), fds[slot].fd = open_socket(server, SOCK_STREAM, 0);
    }
    expire(time);
  }
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  double cpu = usage.ru_utime.tv_sec + usage.ru_stime.tv_sec + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
  printf("{\"sent\":%ld,\"answered\":%ld,\"wrong\":%ld,\"lost\":%ld,\"seconds\":%.4f,\"p50us\":%.0f,\"p99us\":%.0f,\"cpuSeconds\":%.3f}\n", sent, answered, wrong, lost,
         ended - start, percentile(0.5), percentile(0.99), cpu);
}
