/* Lists the directory that its first argument names, and prints the type, size and first byte of
 * each entry, and its name with each byte outside ASCII in octal. With a second argument, it removes
 * each entry as it goes. The tests run it as a guest, and natively for comparison. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void require(int holds, const char *what) {
  if (holds) return;
  perror(what);
  exit(1);
}

/* Prints a regular file's size and first byte. Its inode number must be the same in every call. */
static void describe_file(int directory, const struct dirent *entry) {
  struct stat by_name, by_descriptor;
  char first = '-';
  int file = openat(directory, entry->d_name, O_RDONLY);
  require(file >= 0, "open");
  require(fstatat(directory, entry->d_name, &by_name, 0) == 0, "stat");
  require(fstat(file, &by_descriptor) == 0, "fstat");
  require(by_name.st_ino == by_descriptor.st_ino && by_name.st_ino == entry->d_ino, "inode");
  require(read(file, &first, 1) >= 0, "read");
  require(write(file, &first, 1) < 0, "write to a file that is open for reading");
  close(file);
  printf("file %d %c ", (int)by_name.st_size, first);
}

int main(int argc, char **argv) {
  DIR *directory = opendir(argv[1]);
  require(directory != NULL, "opendir");
  for (struct dirent *entry; (entry = readdir(directory));) {
    if (entry->d_type == DT_REG) describe_file(dirfd(directory), entry);
    if (entry->d_type == DT_DIR) printf("directory ");
    if (entry->d_type == DT_LNK) printf("link ");
    for (const unsigned char *byte = (unsigned char *)entry->d_name; *byte; byte++) {
      printf(*byte < 128 ? "%c" : "\\%o", *byte);
    }
    printf("\n");
    if (argc > 2 && entry->d_type == DT_REG) {
      require(unlinkat(dirfd(directory), entry->d_name, 0) == 0, "unlink");
    }
  }
}
