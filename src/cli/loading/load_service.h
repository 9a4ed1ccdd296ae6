#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/service_options.h"

namespace quire::runtime {
class Service;
}

// From a command's options to its loaded models.
namespace quire::cli {

inline constexpr const char* kDefaultTextModel = "HuggingFaceTB/SmolLM2-360M-Instruct";
inline constexpr const char* kDefaultAsrModel = "openai/whisper-base";
// The smaller ones that take their places on the board.
inline constexpr const char* kBoardTextModel = "HuggingFaceTB/SmolLM2-135M-Instruct";
inline constexpr const char* kBoardAsrModel = "openai/whisper-tiny";

// One of the two default models, or the one that takes its place on the chosen backend.
runtime::ModelChoice default_model(const runtime::ServiceOptions& options, const std::string& source);
// Takes `defaults` when no model was named, and refuses options that contradict each other.
void complete_service_options(runtime::ServiceOptions& options, const std::vector<std::string>& defaults);
// The same, then loads the models and returns what the loading left in the heap. `serve` gives no defaults here.
std::unique_ptr<runtime::Service> load_service(runtime::ServiceOptions options,
                                               const std::vector<std::string>& defaults);

}  // namespace quire::cli
