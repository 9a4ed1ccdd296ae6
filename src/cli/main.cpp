#include "cli/program.h"

int main(int argc, char** argv) { return quire::cli::run_program(argc, argv); }
