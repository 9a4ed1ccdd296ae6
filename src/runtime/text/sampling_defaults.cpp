#include "runtime/text/sampling_defaults.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace quire::runtime {

ModelDefaults read_sampling_defaults(const ModelSource& source) {
  const std::filesystem::path file = source.path() / "generation_config.json";
  const nlohmann::json config = source.settings(file.filename());
  const auto number = [&](const char* name, double least, double most) -> std::optional<float> {
    const nlohmann::json value = config.value(name, nlohmann::json());
    if (value.is_null()) return std::nullopt;
    if (value.is_number() && value >= least && value <= most) return value.get<float>();
    spdlog::warn("{} in {} is not used: it must be a number from {} to {}", name, file.native(), least, most);
    return std::nullopt;
  };
  ModelDefaults defaults{.temperature = number("temperature", 0, 100),
                         .top_p = number("top_p", 0, 1),
                         .min_p = number("min_p", 0, 1),
                         .repetition_penalty = number("repetition_penalty", 0.01, 100),
                         .frequency_penalty = number("frequency_penalty", -2, 2),
                         .presence_penalty = number("presence_penalty", -2, 2)};
  if (const auto top_k = number("top_k", -1, 1e9)) defaults.top_k = std::max(static_cast<int>(*top_k), 0);
  // transformers is also greedy when the field is absent, but a client of OpenAI's API expects sampling then.
  if (config.value("do_sample", nlohmann::json()) == false) defaults.temperature = 0;
  return defaults;
}

}  // namespace quire::runtime
