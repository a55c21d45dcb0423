// Four threads each fill and search a tree of their own, and share a counter under a lock.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 4, KEYS = 4096, LOOKUPS = 3000000 };

struct node {
  unsigned key;
  struct node *children[2];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long batches;

__attribute__((noinline)) static void insert(struct node **place, unsigned key) {
  while (*place && (*place)->key != key) place = &(*place)->children[key > (*place)->key];
  if (!*place) {
    *place = calloc(1, sizeof **place);
    (*place)->key = key;
  }
}

static void *work(void *number) {
  unsigned seed = (long)number;
  struct node *root = NULL;
  for (int i = 0; i < LOOKUPS; i++) {
    insert(&root, rand_r(&seed) % KEYS);
    if (i % 1000 == 0) {
      pthread_mutex_lock(&lock);
      batches++;
      pthread_mutex_unlock(&lock);
    }
  }
  return NULL;
}

int main(void) {
  pthread_t threads[THREADS];
  for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)i);
  for (long i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  printf("%ld\n", batches);
}
