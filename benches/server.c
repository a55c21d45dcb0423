// A server with 200 threads, and in another process its clients, on loopback. Each request is a few
// microseconds of system calls, and a sort. It prints the
// number of requests so far for each line that it reads.
#include <arpa/inet.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define THREADS 200
#define NUMBERS 512

static atomic_long requests;

static int compare(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

static void *serve(void *connection) {
  for (unsigned seed; read((long)connection, &seed, sizeof seed) == sizeof seed; requests++) {
    int numbers[NUMBERS];
    for (int i = 0; i < NUMBERS; i++) numbers[i] = rand_r(&seed) % 100000;
    qsort(numbers, NUMBERS, sizeof *numbers, compare);
    if (write((long)connection, &seed, sizeof seed) < 0) break;
  }
  return 0;
}

static void be_clients(struct sockaddr_in *address) {
  struct pollfd clients[THREADS];
  for (unsigned i = 0; i < THREADS; i++) {
    clients[i] = (struct pollfd){socket(AF_INET, SOCK_STREAM, 0), POLLIN};
    if (connect(clients[i].fd, (void *)address, sizeof *address) || write(clients[i].fd, &i, sizeof i) < 0) exit(1);
  }
  while (poll(clients, THREADS, -1) > 0)
    for (unsigned i = 0, seed; i < THREADS; i++)
      if (clients[i].revents && (read(clients[i].fd, &seed, sizeof seed) <= 0 || write(clients[i].fd, &seed, sizeof seed) < 0))
        exit(0);
}

int main(void) {
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (void *)&address, length) || listen(listener, THREADS)) return 1;
  getsockname(listener, (void *)&address, &length);
  // The clients are a grandchild, so that they are not recorded with the server.
  if (!fork()) {
    if (!fork()) be_clients(&address);
    _exit(0);
  }
  for (int i = 0; i < THREADS; i++) {
    pthread_t thread;
    pthread_create(&thread, 0, serve, (void *)(long)accept(listener, 0, 0));
  }
  for (; getchar() != EOF; fflush(stdout)) printf("%ld\n", requests);
  return 0;
}
