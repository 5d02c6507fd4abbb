// Times the C library's getaddrinfo at a steady pace: time-lookups PER_SECOND NAME... The result is a JSON list of
// microseconds. A name that does not resolve ends the program.
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double micros(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

int main(int count, char **args) {
  if (count < 3) return 2;
  for (int index = 2; index < count; index++) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    usleep(1e6 / atof(args[1]));
    double start = micros();
    int error = getaddrinfo(args[index], NULL, &hints, &found);
    double took = micros() - start;
    if (error) return fprintf(stderr, "%s: %s\n", args[index], gai_strerror(error)), 1;
    freeaddrinfo(found);
    printf("%c%.0f", index == 2 ? '[' : ',', took);
  }
  puts("]");
}
