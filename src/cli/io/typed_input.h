#pragma once

#include <string>

namespace quire::cli {

// Appends some of what standard input holds now, and is false at its end. It never waits, since Ctrl-C empties a
// terminal's queue: what poll() has just seen there may be gone.
bool append_typed(std::string& bytes);

}  // namespace quire::cli
