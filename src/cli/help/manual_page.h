#pragma once

#include <string>

#include "cli/commands.h"

namespace quire::cli {

// quire(1), in roff. Its date is that of SOURCE_DATE_EPOCH, or else today's.
std::string manual_page(const Commands& commands);

}  // namespace quire::cli
