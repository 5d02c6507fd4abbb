// Questions to the kernel that would otherwise start nft or ip. Each function returns -1 with errno set if it fails.
#include <endian.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>

#define NETLINK_TYPE (SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC)
#define NFT_NAME_BYTES 64

typedef struct {
  struct nlmsghdr header;
  struct nfgenmsg family;
  uint8_t attributes[512];
} nft_message_t;

static nft_message_t nft_request(int type) {
  return (nft_message_t){.header = {.nlmsg_len = NLMSG_LENGTH(sizeof(struct nfgenmsg)),
                                    .nlmsg_type = NFNL_SUBSYS_NFTABLES << 8 | type,
                                    .nlmsg_flags = NLM_F_REQUEST},
                         .family = {.nfgen_family = NFPROTO_INET}};
}

static void add_attribute(nft_message_t *message, int type, const void *data, size_t bytes) {
  uint8_t *at = (uint8_t *)message + message->header.nlmsg_len;
  memcpy(at, &(struct nlattr){NLA_HDRLEN + bytes, type}, NLA_HDRLEN);
  memcpy(at + NLA_HDRLEN, data, bytes);
  message->header.nlmsg_len += NLA_HDRLEN + NLA_ALIGN(bytes);
}

// Returns the data of the attribute among the `*bytes` at `at`, and leaves its length in `*bytes`.
static const uint8_t *find_attribute(const uint8_t *at, int *bytes, int type) {
  for (struct nlattr attribute; at && *bytes >= NLA_HDRLEN;) {
    memcpy(&attribute, at, NLA_HDRLEN);
    if (attribute.nla_len < NLA_HDRLEN || attribute.nla_len > *bytes) break;
    if ((attribute.nla_type & NLA_TYPE_MASK) == type) return *bytes = attribute.nla_len - NLA_HDRLEN, at + NLA_HDRLEN;
    at += NLA_ALIGN(attribute.nla_len), *bytes -= NLA_ALIGN(attribute.nla_len);
  }
  errno = EPROTO;
  return NULL;
}

// Replaces a request with its reply, which the kernel makes before `send` returns. Returns the attributes' length.
static int ask_nftables(nft_message_t *message) {
  static int fd = -1;
  if (fd < 0 && (fd = socket(AF_NETLINK, NETLINK_TYPE, NETLINK_NETFILTER)) < 0) return -1;
  int bytes = send(fd, message, message->header.nlmsg_len, 0) < 0 ? -1 : recv(fd, message, sizeof *message, 0);
  if (bytes < 0) return -1;
  if (message->header.nlmsg_type != NLMSG_ERROR) return bytes - (int)NLMSG_LENGTH(sizeof(struct nfgenmsg));
  int error;
  memcpy(&error, &message->family, sizeof error);
  return errno = -error, -1;
}

static int64_t rules_generation(void) {
  nft_message_t message = nft_request(NFT_MSG_GETGEN);
  int bytes = ask_nftables(&message);
  const uint8_t *data = bytes < 0 ? NULL : find_attribute(message.attributes, &bytes, NFTA_GEN_ID);
  uint32_t generation;
  return data ? be32toh(*(uint32_t *)memcpy(&generation, data, sizeof generation)) : -1LL;
}

static int64_t counted_packets(const char *table, const char *counter) {
  nft_message_t message = nft_request(NFT_MSG_GETOBJ);
  add_attribute(&message, NFTA_OBJ_TABLE, table, strlen(table) + 1);
  add_attribute(&message, NFTA_OBJ_NAME, counter, strlen(counter) + 1);
  add_attribute(&message, NFTA_OBJ_TYPE, &(uint32_t){htobe32(NFT_OBJECT_COUNTER)}, sizeof(uint32_t));
  int bytes = ask_nftables(&message);
  if (bytes < 0) return -1;
  const uint8_t *fields = find_attribute(message.attributes, &bytes, NFTA_OBJ_DATA);
  const uint8_t *data = find_attribute(fields, &bytes, NFTA_COUNTER_PACKETS);
  uint64_t packets;
  return data ? (int64_t)be64toh(*(uint64_t *)memcpy(&packets, data, sizeof packets)) : -1;
}

// The kernel keeps no generation for links and addresses, so this counts its notices of their changes.
static int64_t links_generation(void) {
  static int fd = -1;
  static int64_t generation;
  if (fd < 0) {
    struct sockaddr_nl groups = {AF_NETLINK, .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    if ((fd = socket(AF_NETLINK, NETLINK_TYPE, NETLINK_ROUTE)) < 0) return -1;
    // One notice says enough, so the socket gets the smallest buffer. An overflow counts as a notice.
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){0}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&groups, sizeof groups) < 0) return close(fd), fd = -1;
  }
  while (recv(fd, NULL, 0, 0) >= 0 || errno == ENOBUFS) generation++;
  return errno == EAGAIN ? generation : -1;
}
