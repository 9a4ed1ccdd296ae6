#pragma once

#include <vector>

#include "runtime/service_options.h"

namespace quire::cli {

// A folder that was given no name is named by its path, which replies and metrics must not show. This names it by the
// path's last part, with "-2", "-3" and so on where that is taken. Clients can still ask for it by its path.
void name_folders(std::vector<runtime::ModelChoice>& models);

}  // namespace quire::cli
