// Does the job of `neardns probe`, for kubelet and for the cluster-wide commands. Starting Node costs so much CPU that a
// probe can time out on a saturated node, and its memory counts against the agent's limit.
#define _GNU_SOURCE
#include "agent-socket.h"

#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>

// This is just under the time-out of the shipped probes, so that kubelet's event gives the reason.
#define TIMEOUT_SECONDS 4

static const char USAGE[] = "usage: neardns-probe [--live], or --send REQUEST --timeout SECONDSs [--until-eof]. "
                            "NEARDNS_STATE_DIR names the agent's state directory\n";
static const char READY_REQUEST[] = "{\"command\":\"ready\"}";
static const char RESULT[] = "{\"result\":";

static bool is_relaying;

// A relay words its failures as the agent does. This runs in a signal handler too, so it uses no stdio.
static _Noreturn void fail(const char *code, const char *message) {
  const char *as_json[] = {"{\"code\":\"", code, "\",\"error\":\"", message, "\"}\n", NULL};
  const char *as_text[] = {message, "\n", NULL};
  for (const char **part = is_relaying ? as_json : as_text; *part; part++)
    (void)!write(is_relaying ? STDOUT_FILENO : STDERR_FILENO, *part, strlen(*part));
  _exit(1);
}

static void on_timeout(int signal_number) {
  (void)signal_number;
  fail("frozen", "the agent did not answer in time; it may be frozen");
}

static int send_request(const char *request, unsigned timeout_seconds) {
  signal(SIGALRM, on_timeout);
  alarm(timeout_seconds);
  int connection = connect_to_agent();
  if (connection < 0) fail("not-running", "no agent of this container can be reached through the state directory");
  if (send(connection, request, strlen(request), MSG_NOSIGNAL) < 0 || send(connection, "\n", 1, MSG_NOSIGNAL) < 0)
    fail("failed", "the agent gave no answer");
  return connection;
}

// A runtime leaves a command running when its client has gone, so a stream must end with its standard input. Until then,
// that input holds a session's further requests.
static bool pass_input_on(int connection) {
  char bytes[16384];
  ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
  return count > 0 && send(connection, bytes, count, MSG_NOSIGNAL) == count;
}

static int relay(int connection, bool until_eof) {
  struct pollfd sources[] = {{.fd = connection, .events = POLLIN}, {.fd = STDIN_FILENO, .events = POLLIN}};
  char bytes[16384];
  for (bool is_answered = false; poll(sources, until_eof ? 2 : 1, -1) > 0;) {
    if (sources[1].revents && !pass_input_on(connection)) return 0;
    if (!sources[0].revents) continue;
    ssize_t count = read(connection, bytes, sizeof bytes);
    if (count <= 0 && !is_answered) fail("failed", "the agent gave no answer");
    if (count <= 0) return 0;
    is_answered = true;
    alarm(0);
    if (fwrite(bytes, count, 1, stdout) != 1 || fflush(stdout) != 0) break;
  }
  return 1;
}

static int report_readiness(int connection, bool live) {
  char reply[4096];
  FILE *stream = fdopen(connection, "r");
  if (stream == NULL || fgets(reply, sizeof reply, stream) == NULL || strncmp(reply, RESULT, sizeof RESULT - 1) != 0)
    fail("failed", "the agent gave no answer");
  // The result is a JSON list of reasons, so it holds no control character.
  const char *reasons = reply + sizeof RESULT - 1;
  const bool ready = strncmp(reasons, "[]", 2) == 0;
  const char *end = strrchr(reasons, '}');
  if (ready) puts("ready");
  else printf("not ready: %.*s\n", (int)(end ? (size_t)(end - reasons) : strlen(reasons)), reasons);
  return live || ready ? 0 : 1;
}

int main(int count, char **arguments) {
  const bool live = count == 2 && strcmp(arguments[1], "--live") == 0;
  const bool until_eof = count == 6 && strcmp(arguments[5], "--until-eof") == 0;
  is_relaying = (count == 5 || until_eof) && strcmp(arguments[1], "--send") == 0 && strcmp(arguments[3], "--timeout") == 0;
  if (is_relaying) return relay(send_request(arguments[2], atoi(arguments[4])), until_eof);
  if (count == 1 || live) return report_readiness(send_request(READY_REQUEST, TIMEOUT_SECONDS), live);
  fputs(USAGE, stderr);
  return 2;
}
