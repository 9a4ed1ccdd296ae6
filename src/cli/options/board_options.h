#pragma once

#include "cli/options/options.h"
#include "runtime/service_options.h"

namespace quire::cli {

inline constexpr const char* kBoardTextModel = "HuggingFaceTB/SmolLM2-135M-Instruct";
inline constexpr const char* kBoardAsrModel = "openai/whisper-tiny";

// --backend, and those of the board's options that decide what fits.
void add_board_sizing_options(Options& options, accel::BackendOptions& backend);
// Those and the rest.
void add_board_options(Options& options, accel::BackendOptions& backend);

// Takes the board's precision, and refuses what the chosen backend would otherwise ignore.
void complete_board_options(runtime::ServiceOptions& options);

}  // namespace quire::cli
