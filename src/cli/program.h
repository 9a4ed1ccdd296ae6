#pragma once

namespace quire::cli {

// The whole program. Returns the exit status: 0 done, 1 failed, 2 wrong usage.
int run_program(int argc, const char* const* argv);

}  // namespace quire::cli
