// A server with 200 threads, and in another process its clients, on loopback. Each request is a few
// microseconds of system calls, and a sort. For each line that it reads, it prints the number of
// requests since the last, and the nanoseconds that a sort took if nothing interrupted it.
#include <arpa/inet.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define THREADS 200
#define NUMBERS 512
#define MOST_TIMED (1 << 20)

static atomic_long requests;
static int sort_times[MOST_TIMED];

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static int compare(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

static void *serve(void *connection) {
  for (unsigned seed; read((long)connection, &seed, sizeof seed) == sizeof seed;) {
    int numbers[NUMBERS];
    for (int i = 0; i < NUMBERS; i++) numbers[i] = rand_r(&seed) % 100000;
    long start = now();
    qsort(numbers, NUMBERS, sizeof *numbers, compare);
    sort_times[requests++ % MOST_TIMED] = now() - start;
    if (write((long)connection, &seed, sizeof seed) < 0) break;
  }
  return 0;
}

// The slowest quarter of the sorts are left out, since some of those were interrupted.
static void report(void) {
  static int times[MOST_TIMED];
  long count = atomic_exchange(&requests, 0), timed = count < MOST_TIMED ? count : MOST_TIMED, sum = 0;
  for (long i = 0; i < timed; i++) times[i] = sort_times[i];
  qsort(times, timed, sizeof *times, compare);
  for (long i = 0; i < timed * 3 / 4; i++) sum += times[i];
  printf("%ld %ld\n", count, sum / (timed * 3 / 4 + 1));
  fflush(stdout);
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
  while (getchar() != EOF) report();
  return 0;
}
