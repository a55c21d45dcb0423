// Counts the distinct words of a file, slowly. The manual records it.
#include <stdio.h>
#include <string.h>

enum { MOST_WORDS = 100000 };
static char *words[MOST_WORDS];
static int count;

static int is_known(const char *word) {
  for (int i = 0; i < count; i++)
    if (strcmp(words[i], word) == 0) return 1;
  return 0;
}

int main(int argc, char **argv) {
  FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
  if (!file) {
    fputs("usage: words FILE\n", stderr);
    return 2;
  }
  char word[100];
  while (count < MOST_WORDS && fscanf(file, "%99s", word) == 1)
    if (!is_known(word)) words[count++] = strdup(word);
  printf("%d distinct words\n", count);
}
