// Finds the admin socket of this container's agent. src/admin/socket.ts decides how the sockets are named.
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

// Each container has a PID namespace of its own.
static unsigned long long container_number(void) {
  struct stat namespace;
  return stat("/proc/self/ns/pid", &namespace) == 0 ? namespace.st_ino : 0;
}

// Writes the pattern of this container's sockets, whose names hold its number in base 36.
static void own_pattern(char *pattern, size_t size) {
  unsigned long long number = container_number();
  char digits[16] = {0};
  char *first = digits + sizeof digits - 1;
  do {
    *--first = "0123456789abcdefghijklmnopqrstuvwxyz"[number % 36];
  } while ((number /= 36) > 0);
  snprintf(pattern, size, "admin-%s-*.sock", first);
}

// Returns a connection to this container's newest live socket in the directory, or -1.
static int connect_in(const char *directory) {
  char pattern[64];
  glob_t names;
  own_pattern(pattern, sizeof pattern);
  // A relative path fits in a socket address however long the directory's name is.
  if (chdir(directory) != 0 || glob(pattern, 0, NULL, &names) != 0) return -1;
  int connection = -1;
  for (size_t left = names.gl_pathc; left > 0 && connection < 0; left--) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", names.gl_pathv[left - 1]);
    connection = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(connection, (struct sockaddr *)&address, sizeof address) == 0) break;
    close(connection);
    connection = -1;
  }
  globfree(&names);
  return connection;
}

// An agent that cannot write to its state directory listens in /dev/shm, in a directory that is this user's alone.
static int connect_in_spare_directory(void) {
  char pattern[64];
  glob_t directories;
  snprintf(pattern, sizeof pattern, "/dev/shm/neardns-%u-*", getuid());
  if (glob(pattern, 0, NULL, &directories) != 0) return -1;
  int connection = -1;
  for (size_t index = 0; index < directories.gl_pathc && connection < 0; index++) {
    const char *path = directories.gl_pathv[index];
    struct stat info;
    if (lstat(path, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == getuid() && (info.st_mode & 077) == 0)
      connection = connect_in(path);
  }
  globfree(&directories);
  return connection;
}

// Returns a connection to the agent, or -1. It changes the working directory.
static int connect_to_agent(void) {
  const char *state_dir = getenv("NEARDNS_STATE_DIR");
  int connection = connect_in(state_dir && *state_dir ? state_dir : "/var/lib/neardns");
  return connection >= 0 ? connection : connect_in_spare_directory();
}
