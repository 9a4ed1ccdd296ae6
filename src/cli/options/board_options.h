#pragma once

#include <nlohmann/json_fwd.hpp>

#include "cli/options/options.h"
#include "runtime/service_options.h"

namespace quire::cli {

// --backend, and those of the board's options that decide what fits.
void add_board_sizing_options(Options& options, accel::BackendOptions& backend);
// Those and the rest.
void add_board_options(Options& options, accel::BackendOptions& backend);

// Takes the board's precision, and refuses what the chosen backend would otherwise ignore.
void complete_board_options(runtime::ServiceOptions& options);

// Adds those that change how a pass is computed to a report of `validate` or `profile`.
void report_board_options(const accel::BoardOptions& board, nlohmann::ordered_json& report);

}  // namespace quire::cli
