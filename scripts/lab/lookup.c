// Resolves names with the C library that is linked in, and prints a line for each name: its addresses, or the error.
#include <netdb.h>
#include <stdio.h>

int main(int count, char **names) {
  int status = 0;
  for (int index = 1; index < count; index++) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    int error = getaddrinfo(names[index], NULL, &hints, &found);
    if (error) printf("error: %s", gai_strerror(error)), status = 1;
    for (struct addrinfo *at = error ? NULL : found; at; at = at->ai_next) {
      char text[64];
      getnameinfo(at->ai_addr, at->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST);
      printf("%s%s", text, at->ai_next ? " " : "");
    }
    puts("");
  }
  return status;
}
