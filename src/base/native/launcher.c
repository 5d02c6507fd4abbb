// This is the image's `neardns`. A command in a running agent's container counts against the agent's memory limit, and
// Kubernetes kills the whole container when that is passed. Node takes its memory before any of our code runs, so the
// decision whether to start it is made here.
#define _GNU_SOURCE
#include "agent-socket.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/file.h>

// src/daemon/memory.ts keeps this much room free.
#define COMMANDS_AT_ONCE 2
#define COMMAND_BYTES (24LL << 20)
#define WAIT_SECONDS 10
#define TRIES_PER_SECOND 10

static const char *const SERVERS[] = {"agent", "resolver", "node-cache", NULL};

// Returns the number after this key in one of the container's cgroup files, or the first number if the key is empty.
static long long cgroup_number(const char *file, const char *key) {
  char path[128], line[256];
  long long number = 0;
  snprintf(path, sizeof path, "/sys/fs/cgroup/%s", file);
  FILE *stream = fopen(path, "re");
  if (!stream) return 0;
  while (number == 0 && fgets(line, sizeof line, stream))
    if (strncmp(line, key, strlen(key)) == 0) number = atoll(line + strlen(key));
  fclose(stream);
  return number;
}

// The kernel gives up cached files before it kills anything, so they count as free.
static long long free_bytes(void) {
  const bool is_version_1 = access("/sys/fs/cgroup/memory", F_OK) == 0;
  const char *stat = is_version_1 ? "memory/memory.stat" : "memory.stat";
  long long limit = cgroup_number(is_version_1 ? "memory/memory.limit_in_bytes" : "memory.max", "");
  long long used = cgroup_number(is_version_1 ? "memory/memory.usage_in_bytes" : "memory.current", "");
  if (limit == 0 || limit > LLONG_MAX / 2) return LLONG_MAX;
  return limit - used + cgroup_number(stat, "active_file ") + cgroup_number(stat, "inactive_file ");
}

// A turn is a lock that Node inherits, so it ends with the command. The command that holds an earlier turn may not have
// grown yet, so room is left for it too.
static bool take_turn(void) {
  const long long room = free_bytes();
  if (room == LLONG_MAX) return true;
  for (int turn = 0; turn < COMMANDS_AT_ONCE && room >= (turn + 1) * COMMAND_BYTES; turn++) {
    char path[96];
    snprintf(path, sizeof path, "/dev/shm/neardns-turn-%llu-%d", container_number(), turn);
    int lock = open(path, O_RDONLY | O_CREAT | O_NOFOLLOW, 0600);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) == 0) return true;
    close(lock);
  }
  return false;
}

static bool is_beside_agent(const char *command) {
  for (const char *const *server = SERVERS; *server; server++)
    if (strcmp(command, *server) == 0) return false;
  int directory = open(".", O_PATH | O_CLOEXEC), connection = connect_to_agent();
  (void)!fchdir(directory);
  return connection >= 0 && close(connection) == 0;
}

static int run(const char *relative_path, char **arguments) {
  char self[PATH_MAX] = {0}, program[PATH_MAX + 32];
  (void)!readlink("/proc/self/exe", self, sizeof self - 1);
  snprintf(program, sizeof program, "%s/%s", dirname(self), relative_path);
  arguments[0] = program;
  execv(program, arguments);
  perror(program);
  return 1;
}

int main(int count, char **arguments) {
  const char *command = count > 1 ? arguments[1] : "";
  // A probe must never wait behind a command.
  if (strcmp(command, "probe") == 0 && (count == 2 || (count == 3 && strcmp(arguments[2], "--live") == 0)))
    return run("neardns-probe", arguments + 1);
  const bool must_wait = is_beside_agent(command);
  for (int tries = 0; must_wait && !take_turn(); tries++) {
    if (tries == WAIT_SECONDS * TRIES_PER_SECOND) {
      fputs("neardns: the agent's memory limit has no room for another command. Fix: end one that is running, raise the "
            "limit, or run this from your own machine with --node\n",
            stderr);
      return 1;
    }
    usleep(1000000 / TRIES_PER_SECOND);
  }
  return run("../dist/bin/cached.cjs", arguments);
}
