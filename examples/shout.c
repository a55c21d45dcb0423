// Writes a file in capitals, slowly. The README records it, and the tutorial mends it.
#include <stdio.h>

static int capital(int letter) { return letter >= 'a' && letter <= 'z' ? letter - 32 : letter; }

int main(int argc, char **argv) {
  FILE *in = argc == 3 ? fopen(argv[1], "r") : NULL;
  FILE *out = in ? fopen(argv[2], "w") : NULL;
  if (!out) {
    fputs("usage: shout INPUT OUTPUT\n", stderr);
    return 2;
  }
  int letter;
  while ((letter = fgetc(in)) != EOF)
    fputc(capital(letter), out);
  return fclose(out) != 0;
}
