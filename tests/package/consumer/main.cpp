// Trains on Ferry's sample and on bitmaps of its own, then prints the files that it has loaded.
#include <fstream>
#include <iostream>

#include "parts.h"

int main() {
  train_briefly("sample", {});
  write_bitmaps("bitmaps");
  train_briefly("own", {"data.root=bitmaps", "data.batch_size=4"});
  std::cout << std::ifstream("/proc/self/maps").rdbuf();
}
