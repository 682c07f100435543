#include <ferry/commands/train_main.h>

int main(int argc, char** argv) { return ferry::train_main(argc, argv); }
