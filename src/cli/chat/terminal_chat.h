#pragma once

#include <cstdio>
#include <filesystem>

#include "cli/chat/dialogue.h"

namespace quire::cli {

// Where to show what is typed: stderr, or else stdout. Null unless that and stdin are terminals.
std::FILE* chat_screen();

// Reads messages and /commands until the user leaves. With an empty `history_file`, history stays in memory.
void chat_on_terminal(Dialogue& dialogue, std::FILE* screen, const std::filesystem::path& history_file);

}  // namespace quire::cli
