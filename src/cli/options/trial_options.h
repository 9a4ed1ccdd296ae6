#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "cli/io/output_file.h"
#include "cli/options/options.h"
#include "diagnostics/trial.h"

namespace quire::cli {

using TrialReport = nlohmann::ordered_json;

// What `validate` and `profile` share.
struct TrialOptions {
  void declare(Options& options);
  // Checks the options and that NAME.json may be written in the output folder, and returns the recording.
  audio::Samples prepare(const std::string& name);

  // Empty: detect it.
  std::optional<std::string> language_for(const diagnostics::Trial& trial) const;
  // The start of a report: what ran, on what, and how.
  TrialReport describe(const diagnostics::Trial& trial) const;
  // Writes the report, if there is an output folder, and prints it or else its summary.
  void publish(const TrialReport& report, const std::string& summary) const;

  runtime::ServiceOptions service;
  std::string wav;
  std::string language;
  std::optional<int> max_new_tokens;
  std::optional<std::filesystem::path> output_dir;
  bool json = false;
  Outputs outputs;
  std::filesystem::path report_path;
};

// "openai/whisper-tiny on the CPU (avx2), int8 weights, fp16 K/V"
std::string headline_of(const TrialReport& report);

}  // namespace quire::cli
