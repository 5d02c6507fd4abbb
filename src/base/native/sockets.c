// Socket I/O for neardns, and nothing else: no DNS is parsed here. ../native.ts describes each function.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <netinet/in.h>
#include <node_api.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

#include <linux/sock_diag.h>

#include "netlink.h"

#define BATCH_SIZE 64
#define INBOX_SLOT_BYTES 4160
#define REPLY_SLOT_BYTES 65600
// Under load, timers and other sockets get a turn after this many batches.
#define BATCHES_PER_TURN 8
// Most of a backlog is dropped unread, and it must drain faster than a flood fills it.
#define BACKLOG_BATCHES_PER_TURN 32
// Room for about ten thousand queries, so that none is lost to a garbage collection, or to a burst that meets cold code.
#define SOCKET_BUFFER_BYTES (4 << 20)
// Connections inherit these sizes, doubled. Left alone, the kernel would grow each buffer to several megabytes.
#define STREAM_SEND_BYTES (64 << 10)
#define STREAM_RECEIVE_BYTES (32 << 10)

typedef union {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
} address_t;

// Who asked, and on a wildcard socket which of our addresses was asked: the reply must come from that one.
typedef struct {
  address_t remote;
  uint8_t local[16];
  uint32_t local_known;
} peer_t;
_Static_assert(sizeof(peer_t) == 48, "PEER_BYTES in native.ts");

typedef union {
  struct cmsghdr aligned;
  char space[CMSG_SPACE(sizeof(struct in6_pktinfo))];
} control_t;

typedef struct {
  napi_env env;
  napi_ref function;
} callback_t;

typedef struct listener {
  uv_poll_t poll; // First, so that a handle is its listener.
  struct listener *next;
  int fd;
  bool wildcard, closed;
  address_t self;
  callback_t on_batch;
  napi_ref memory;
  uint8_t *outbox;
  size_t outbox_bytes;
  int32_t *in_lengths, *out_ends;
  peer_t *in_peers, *out_peers;
  struct mmsghdr received[BATCH_SIZE];
  struct iovec slots[BATCH_SIZE];
  control_t controls[BATCH_SIZE];
} listener_t;

static listener_t *listeners;

// Sockets that wait for an upstream's reply share one epoll descriptor, and so one libuv handle.
static struct {
  uv_poll_t poll;
  int epoll;
  callback_t on_batch;
  napi_ref memory;
  uint8_t *outbox;
  size_t outbox_bytes;
  int32_t *in_lengths, *in_descriptors, *out_ends;
  struct mmsghdr received[BATCH_SIZE];
  struct iovec slots[BATCH_SIZE];
} asking = {.epoll = -1};

#define ARGUMENTS(count) \
  napi_value args[count]; \
  size_t arg_count = count; \
  napi_get_cb_info(env, info, &arg_count, args, NULL, NULL)

static napi_value number(napi_env env, int value) {
  napi_value result;
  napi_create_int32(env, value, &result);
  return result;
}

static napi_value outcome(napi_env env, long status) { return number(env, status < 0 ? -errno : 0); }

static napi_value close_and_fail(napi_env env, int fd) {
  int error = errno;
  close(fd);
  return number(env, -error);
}

static int int_of(napi_env env, napi_value value) {
  int32_t result = -1;
  napi_get_value_int32(env, value, &result);
  return result;
}

static bool bool_of(napi_env env, napi_value value) {
  bool result = false;
  napi_get_value_bool(env, value, &result);
  return result;
}

static void *bytes_of(napi_env env, napi_value array, size_t *bytes) {
  napi_typedarray_type type;
  void *data;
  if (napi_get_typedarray_info(env, array, &type, bytes, &data, NULL, NULL) != napi_ok) {
    *bytes = 0;
    return NULL;
  }
  if (type == napi_int32_array) *bytes *= sizeof(int32_t);
  return data;
}

// A typed-array field of at least `*bytes` bytes, or NULL. Leaves its real size in `*bytes`.
static void *field_of(napi_env env, napi_value object, const char *name, size_t *bytes) {
  napi_value array;
  size_t needed = *bytes;
  if (napi_get_named_property(env, object, name, &array) != napi_ok) return NULL;
  void *data = bytes_of(env, array, bytes);
  return *bytes >= needed ? data : NULL;
}

static bool address_of(napi_env env, napi_value bytes, napi_value port, address_t *address) {
  size_t length;
  void *data = bytes_of(env, bytes, &length);
  if (length != 4 && length != 16) return false;
  memset(address, 0, sizeof *address);
  address->any.sa_family = length == 4 ? AF_INET : AF_INET6;
  address->v4.sin_port = htons(int_of(env, port)); // At the same offset in both families.
  memcpy(length == 4 ? (void *)&address->v4.sin_addr : (void *)&address->v6.sin6_addr, data, length);
  return true;
}

static socklen_t length_of(const address_t *address) {
  return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

static int set_option(int fd, int level, int name, int value) {
  return setsockopt(fd, level, name, &value, sizeof value);
}

static void keep_callback(napi_env env, napi_value function, callback_t *callback) {
  callback->env = env;
  napi_create_reference(env, function, 1, &callback->function);
}

static void call(callback_t *callback, int count) {
  napi_env env = callback->env;
  napi_handle_scope scope;
  napi_value function, error;
  napi_open_handle_scope(env, &scope);
  napi_value argument = number(env, count);
  napi_get_reference_value(env, callback->function, &function);
  if (napi_make_callback(env, NULL, function, function, 1, &argument, NULL) == napi_pending_exception &&
      napi_get_and_clear_last_exception(env, &error) == napi_ok) {
    napi_fatal_exception(env, error); // Raises 'uncaughtException', as for any other callback.
  }
  napi_close_handle_scope(env, scope);
}

static int start_polling(napi_env env, uv_poll_t *poll, int fd, uv_poll_cb on_readable) {
  uv_loop_t *loop;
  napi_get_uv_event_loop(env, &loop);
  int status = uv_poll_init(loop, poll, fd);
  return status < 0 ? status : uv_poll_start(poll, UV_READABLE, on_readable);
}

static listener_t *listener_of(int fd) {
  listener_t *listener = listeners;
  while (listener && listener->fd != fd) listener = listener->next;
  return listener;
}

static napi_value js_bind(napi_env env, napi_callback_info info) {
  ARGUMENTS(4);
  address_t address;
  if (!address_of(env, args[0], args[1], &address)) return number(env, -EINVAL);
  bool stream = bool_of(env, args[2]), share = bool_of(env, args[3]);
  int fd = socket(address.any.sa_family, (stream ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return outcome(env, fd);
  if (stream || share) set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (share) set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
  if (address.any.sa_family == AF_INET6) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (stream) set_option(fd, SOL_SOCKET, SO_SNDBUF, STREAM_SEND_BYTES);
  if (stream) set_option(fd, SOL_SOCKET, SO_RCVBUF, STREAM_RECEIVE_BYTES);
  // The forcing options need CAP_NET_ADMIN; the others stop at the system's maximum.
  if (!stream && set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER_BYTES) < 0) {
    set_option(fd, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_BYTES);
  }
  if (!stream && set_option(fd, SOL_SOCKET, SO_SNDBUFFORCE, SOCKET_BUFFER_BYTES) < 0) {
    set_option(fd, SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER_BYTES);
  }
  if (bind(fd, &address.any, length_of(&address)) < 0) return close_and_fail(env, fd);
  return number(env, fd);
}

static void read_local_address(struct msghdr *message, peer_t *peer) {
  struct cmsghdr *control = CMSG_FIRSTHDR(message);
  peer->local_known = control != NULL;
  if (!control) return;
  if (control->cmsg_level == IPPROTO_IP) {
    memcpy(peer->local, &((struct in_pktinfo *)CMSG_DATA(control))->ipi_spec_dst, 4);
  } else {
    memcpy(peer->local, &((struct in6_pktinfo *)CMSG_DATA(control))->ipi6_addr, 16);
  }
}

static void write_local_address(struct msghdr *message, control_t *space, const peer_t *peer) {
  bool v4 = peer->remote.any.sa_family == AF_INET;
  size_t length = v4 ? sizeof(struct in_pktinfo) : sizeof(struct in6_pktinfo);
  memset(space, 0, sizeof *space);
  message->msg_control = space;
  message->msg_controllen = CMSG_SPACE(length);
  struct cmsghdr *control = CMSG_FIRSTHDR(message);
  control->cmsg_level = v4 ? IPPROTO_IP : IPPROTO_IPV6;
  control->cmsg_type = v4 ? IP_PKTINFO : IPV6_PKTINFO;
  control->cmsg_len = CMSG_LEN(length);
  if (v4) memcpy(&((struct in_pktinfo *)CMSG_DATA(control))->ipi_spec_dst, peer->local, 4);
  else memcpy(&((struct in6_pktinfo *)CMSG_DATA(control))->ipi6_addr, peer->local, 16);
}

// The kernel overwrites these lengths with what it used.
static void reset_slot(listener_t *listener, int slot) {
  listener->received[slot].msg_hdr.msg_namelen = sizeof(address_t);
  listener->received[slot].msg_hdr.msg_controllen = listener->wildcard ? sizeof(control_t) : 0;
}

// The kernel doubles the size that was asked for, so this many bytes are half of the buffer.
static bool is_backlogged(int fd) {
  uint32_t memory[SK_MEMINFO_VARS];
  return getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof memory}) == 0 &&
         memory[SK_MEMINFO_RMEM_ALLOC] >= SOCKET_BUFFER_BYTES;
}

static void on_queries(uv_poll_t *poll, int status, int events) {
  (void)events;
  listener_t *listener = (listener_t *)poll;
  // libuv stops polling after a socket error. Reading clears the error.
  if (status < 0) uv_poll_start(poll, UV_READABLE, on_queries);
  for (int batch = 0; batch < BACKLOG_BATCHES_PER_TURN && !listener->closed; batch++) {
    if (batch >= BATCHES_PER_TURN && !is_backlogged(listener->fd)) return;
    int count = recvmmsg(listener->fd, listener->received, BATCH_SIZE, MSG_DONTWAIT, NULL);
    if (count <= 0) return;
    for (int slot = 0; slot < count; slot++) {
      listener->in_lengths[slot] = listener->received[slot].msg_len;
      if (listener->wildcard) read_local_address(&listener->received[slot].msg_hdr, &listener->in_peers[slot]);
      reset_slot(listener, slot);
    }
    call(&listener->on_batch, count);
    if (count < BATCH_SIZE) return;
  }
}

static napi_value js_listen(napi_env env, napi_callback_info info) {
  ARGUMENTS(3);
  listener_t *listener = calloc(1, sizeof *listener);
  if (!listener) return number(env, -ENOMEM);
  listener->fd = int_of(env, args[0]);
  uint8_t *inbox = field_of(env, args[1], "inbox", &(size_t){BATCH_SIZE * INBOX_SLOT_BYTES});
  listener->in_lengths = field_of(env, args[1], "inLengths", &(size_t){BATCH_SIZE * sizeof(int32_t)});
  listener->in_peers = field_of(env, args[1], "inPeers", &(size_t){BATCH_SIZE * sizeof(peer_t)});
  listener->outbox = field_of(env, args[1], "outbox", &listener->outbox_bytes);
  listener->out_ends = field_of(env, args[1], "outEnds", &(size_t){BATCH_SIZE * sizeof(int32_t)});
  listener->out_peers = field_of(env, args[1], "outPeers", &(size_t){BATCH_SIZE * sizeof(peer_t)});
  bool complete = inbox && listener->in_lengths && listener->in_peers && listener->outbox && listener->out_ends &&
                  listener->out_peers;
  int status = -EINVAL;
  if (complete && getsockname(listener->fd, &listener->self.any, &(socklen_t){sizeof(address_t)}) == 0) {
    status = start_polling(env, &listener->poll, listener->fd, on_queries);
  }
  if (status < 0) {
    free(listener);
    return number(env, status);
  }

  bool v4 = listener->self.any.sa_family == AF_INET;
  listener->wildcard = v4 ? !listener->self.v4.sin_addr.s_addr : IN6_IS_ADDR_UNSPECIFIED(&listener->self.v6.sin6_addr);
  if (listener->wildcard) set_option(listener->fd, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_PKTINFO : IPV6_RECVPKTINFO, 1);
  for (int slot = 0; slot < BATCH_SIZE; slot++) {
    listener->slots[slot] = (struct iovec){inbox + slot * INBOX_SLOT_BYTES, INBOX_SLOT_BYTES};
    listener->received[slot].msg_hdr = (struct msghdr){.msg_name = &listener->in_peers[slot].remote,
                                                       .msg_iov = &listener->slots[slot],
                                                       .msg_iovlen = 1,
                                                       .msg_control = &listener->controls[slot]};
    reset_slot(listener, slot);
  }
  napi_create_reference(env, args[1], 1, &listener->memory);
  keep_callback(env, args[2], &listener->on_batch);
  listener->next = listeners;
  listeners = listener;
  return number(env, 0);
}

static napi_value js_flush(napi_env env, napi_callback_info info) {
  ARGUMENTS(4);
  listener_t *listener = listener_of(int_of(env, args[0]));
  int first = int_of(env, args[1]), last = int_of(env, args[2]);
  if (!listener || first < 0 || last <= first || last > BATCH_SIZE) return number(env, -EINVAL);
  struct mmsghdr messages[BATCH_SIZE];
  struct iovec replies[BATCH_SIZE];
  control_t controls[BATCH_SIZE];
  for (int index = first; index < last; index++) {
    int start = index > 0 ? listener->out_ends[index - 1] : 0, end = listener->out_ends[index];
    if (start < 0 || end < start || (size_t)end > listener->outbox_bytes) return number(env, -EINVAL);
    peer_t *peer = &listener->out_peers[index];
    replies[index] = (struct iovec){listener->outbox + start, end - start};
    messages[index].msg_hdr = (struct msghdr){
        .msg_name = &peer->remote, .msg_namelen = length_of(&peer->remote), .msg_iov = &replies[index], .msg_iovlen = 1};
    if (peer->local_known) write_local_address(&messages[index].msg_hdr, &controls[index], peer);
  }
  int sent = sendmmsg(int_of(env, args[3]), messages + first, last - first, MSG_DONTWAIT);
  return number(env, sent < 0 ? -errno : sent);
}

// A socket that is connected to the discard port matches no client, but may still send to any.
static napi_value js_open_spare(napi_env env, napi_callback_info info) {
  ARGUMENTS(1);
  listener_t *listener = listener_of(int_of(env, args[0]));
  if (!listener) return number(env, -EBADF);
  address_t self = listener->self, nobody = self;
  nobody.v4.sin_port = htons(9);
  int fd = socket(self.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return outcome(env, fd);
  set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (self.any.sa_family == AF_INET6) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(fd, &self.any, length_of(&self)) < 0 || connect(fd, &nobody.any, length_of(&nobody)) < 0) {
    return close_and_fail(env, fd);
  }
  return number(env, fd);
}

static napi_value js_is_backlogged(napi_env env, napi_callback_info info) {
  ARGUMENTS(1);
  return number(env, is_backlogged(int_of(env, args[0])));
}

static napi_value js_held_bytes(napi_env env, napi_callback_info info) {
  ARGUMENTS(1);
  uint32_t memory[SK_MEMINFO_VARS];
  if (getsockopt(int_of(env, args[0]), SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof memory}) < 0) {
    return outcome(env, -1);
  }
  return number(env, memory[SK_MEMINFO_RMEM_ALLOC] + memory[SK_MEMINFO_WMEM_QUEUED]);
}

static napi_value js_send_byte(napi_env env, napi_callback_info info) {
  ARGUMENTS(3);
  address_t to;
  if (!address_of(env, args[1], args[2], &to)) return number(env, -EINVAL);
  return outcome(env, sendto(int_of(env, args[0]), "", 1, MSG_DONTWAIT, &to.any, length_of(&to)));
}

// A socket connected to itself matches no client, but may still send to any.
static napi_value js_stop_receiving(napi_env env, napi_callback_info info) {
  ARGUMENTS(1);
  listener_t *listener = listener_of(int_of(env, args[0]));
  if (!listener) return number(env, -EBADF);
  return outcome(env, connect(listener->fd, &listener->self.any, length_of(&listener->self)));
}

// One batch for each turn of the loop, against the listeners' several, is what keeps hits flowing in a flood of misses.
static void on_replies(uv_poll_t *poll, int status, int events) {
  (void)poll, (void)status, (void)events;
  struct epoll_event ready[BATCH_SIZE];
  int ready_count = epoll_wait(asking.epoll, ready, BATCH_SIZE, 0), count = 0;
  for (int index = 0; index < ready_count && count < BATCH_SIZE; index++) {
    int fd = ready[index].data.fd;
    int received = recvmmsg(fd, asking.received + count, BATCH_SIZE - count, MSG_DONTWAIT, NULL);
    if (received < 0 && errno != EAGAIN) {
      asking.in_descriptors[count] = fd;
      asking.in_lengths[count++] = -errno;
    }
    for (; received > 0; received--, count++) {
      asking.in_descriptors[count] = fd;
      asking.in_lengths[count] = asking.received[count].msg_len;
    }
  }
  if (count > 0) call(&asking.on_batch, count);
}

static napi_value js_on_replies(napi_env env, napi_callback_info info) {
  ARGUMENTS(2);
  if (asking.epoll >= 0) return number(env, -EALREADY);
  uint8_t *inbox = field_of(env, args[0], "inbox", &(size_t){BATCH_SIZE * REPLY_SLOT_BYTES});
  asking.in_lengths = field_of(env, args[0], "inLengths", &(size_t){BATCH_SIZE * sizeof(int32_t)});
  asking.in_descriptors = field_of(env, args[0], "inDescriptors", &(size_t){BATCH_SIZE * sizeof(int32_t)});
  asking.outbox = field_of(env, args[0], "outbox", &asking.outbox_bytes);
  asking.out_ends = field_of(env, args[0], "outEnds", &(size_t){BATCH_SIZE * sizeof(int32_t)});
  if (!inbox || !asking.in_lengths || !asking.in_descriptors || !asking.outbox || !asking.out_ends) {
    return number(env, -EINVAL);
  }
  if ((asking.epoll = epoll_create1(EPOLL_CLOEXEC)) < 0) return outcome(env, -1);
  for (int slot = 0; slot < BATCH_SIZE; slot++) {
    asking.slots[slot] = (struct iovec){inbox + slot * REPLY_SLOT_BYTES, REPLY_SLOT_BYTES};
    asking.received[slot].msg_hdr = (struct msghdr){.msg_iov = &asking.slots[slot], .msg_iovlen = 1};
  }
  napi_create_reference(env, args[0], 1, &asking.memory);
  keep_callback(env, args[1], &asking.on_batch);
  int status = start_polling(env, &asking.poll, asking.epoll, on_replies);
  if (status == 0) uv_unref((uv_handle_t *)&asking.poll);
  return number(env, status);
}

static napi_value js_connect(napi_env env, napi_callback_info info) {
  ARGUMENTS(2);
  address_t server;
  if (asking.epoll < 0 || !address_of(env, args[0], args[1], &server)) return number(env, -EINVAL);
  int fd = socket(server.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return outcome(env, fd);
  struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
  if (connect(fd, &server.any, length_of(&server)) < 0 || epoll_ctl(asking.epoll, EPOLL_CTL_ADD, fd, &event) < 0) {
    return close_and_fail(env, fd);
  }
  return number(env, fd);
}

static napi_value js_send(napi_env env, napi_callback_info info) {
  ARGUMENTS(2);
  int fd = int_of(env, args[0]), count = int_of(env, args[1]);
  if (asking.epoll < 0 || count < 0 || count > BATCH_SIZE) return number(env, -EINVAL);
  struct mmsghdr messages[BATCH_SIZE];
  struct iovec queries[BATCH_SIZE];
  for (int index = 0, start = 0; index < count; index++) {
    int end = asking.out_ends[index];
    if (end < start || (size_t)end > asking.outbox_bytes) return number(env, -EINVAL);
    queries[index] = (struct iovec){asking.outbox + start, end - start};
    messages[index].msg_hdr = (struct msghdr){.msg_iov = &queries[index], .msg_iovlen = 1};
    start = end;
  }
  int sent = sendmmsg(fd, messages, count, MSG_DONTWAIT);
  // The kernel forgets the error that cuts a batch short.
  return sent >= 0 && sent < count ? number(env, -EIO) : outcome(env, sent);
}

static void free_listener(uv_handle_t *handle) { free(handle); }

static napi_value js_close(napi_env env, napi_callback_info info) {
  ARGUMENTS(1);
  int fd = int_of(env, args[0]);
  for (listener_t **link = &listeners; *link; link = &(*link)->next) {
    listener_t *listener = *link;
    if (listener->fd != fd) continue;
    *link = listener->next;
    listener->closed = true;
    napi_delete_reference(env, listener->memory);
    napi_delete_reference(env, listener->on_batch.function);
    uv_close((uv_handle_t *)&listener->poll, free_listener);
    break;
  }
  return outcome(env, close(fd));
}

static napi_value count_or_error(napi_env env, int64_t count) {
  napi_value result;
  napi_create_int64(env, count < 0 ? -errno : count, &result);
  return result;
}

static napi_value js_rules_generation(napi_env env, napi_callback_info info) {
  (void)info;
  return count_or_error(env, rules_generation());
}

static napi_value js_links_generation(napi_env env, napi_callback_info info) {
  (void)info;
  return count_or_error(env, links_generation());
}

static napi_value js_counted_packets(napi_env env, napi_callback_info info) {
  ARGUMENTS(2);
  char names[2][NFT_NAME_BYTES] = {0};
  for (int index = 0; index < 2; index++) napi_get_value_string_latin1(env, args[index], names[index], NFT_NAME_BYTES, NULL);
  return count_or_error(env, counted_packets(names[0], names[1]));
}

// Whenever the kernel doubles a threaded process's table of descriptors, it blocks the caller for 10 ms or more.
// Growing the table once, on another thread, keeps those pauses out of the start and out of a burst of connections.
static void *reserve_descriptors(void *unused) {
  const rlim_t wanted = 16384;
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return unused;
  int copy = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, (int)(limit.rlim_cur < wanted ? limit.rlim_cur : wanted) - 1);
  if (copy >= 0) close(copy);
  return unused;
}

NAPI_MODULE_INIT() {
  pthread_t thread;
  if (pthread_create(&thread, NULL, reserve_descriptors, NULL) == 0) pthread_detach(thread);
#ifdef M_MMAP_THRESHOLD
  // By default glibc keeps what V8's compiler threads have freed: 10 to 20 MiB.
  mallopt(M_MMAP_THRESHOLD, 32 << 10);
  mallopt(M_TRIM_THRESHOLD, 256 << 10);
  mallopt(M_TOP_PAD, 64 << 10);
#endif
  static const struct {
    const char *name;
    napi_callback function;
  } functions[] = {{"bind", js_bind},
                   {"listen", js_listen},
                   {"flush", js_flush},
                   {"isBacklogged", js_is_backlogged},
                   {"heldBytes", js_held_bytes},
                   {"openSpare", js_open_spare},
                   {"sendByte", js_send_byte},
                   {"stopReceiving", js_stop_receiving},
                   {"onReplies", js_on_replies},
                   {"connect", js_connect},
                   {"send", js_send},
                   {"close", js_close},
                   {"rulesGeneration", js_rules_generation},
                   {"linksGeneration", js_links_generation},
                   {"countedPackets", js_counted_packets}};
  for (size_t index = 0; index < sizeof functions / sizeof *functions; index++) {
    napi_value function;
    napi_create_function(env, functions[index].name, NAPI_AUTO_LENGTH, functions[index].function, NULL, &function);
    napi_set_named_property(env, exports, functions[index].name, function);
  }
  return exports;
}
