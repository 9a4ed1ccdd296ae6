#include "cli/options/trial_options.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/io/files.h"
#include "cli/io/terminal.h"
#include "cli/loading/load_service.h"
#include "cli/options/board_options.h"
#include "cli/options/service_options.h"
#include "runtime/vad_model.h"

namespace quire::cli {
namespace {

const runtime::ModelChoice& choice_of(const diagnostics::Trial& trial, const runtime::ServiceOptions& service) {
  return *std::ranges::find(service.models, trial.model().name, &runtime::ModelChoice::name);
}

}  // namespace

void TrialOptions::declare(Options& options) {
  options.value("wav", "FILE", "The recording, in any format and of at most 30 seconds. It is required.",
                text_into(wav));
  add_model_option(options, service.models,
                   fmt::format("The Whisper model. Of several, the first is run. Default: {}.", kDefaultAsrModel));
  options.value("language", "LANGUAGE",
                "The recording's language, as a code or a name. Default: the model's, or else it is detected.",
                text_into(language));
  options.value("max-new-tokens", "N", "The most tokens to decode. Default: until the end token.",
                integer_into(max_new_tokens, 1, 1 << 20));
  options.flag("json", "Print the whole report as JSON, in place of its summary.", json);
  options.value("output-dir", "FOLDER", "Also save the report in this folder, as validate.json or profile.json.",
                text_into(output_dir));
  outputs.declare(options);
  add_backend_options(options, service);
  options.group(kCommonGroup);
}

audio::Samples TrialOptions::prepare(const std::string& name) {
  if (wav.empty()) fail(Fault::usage, "give a recording with --wav FILE");
  complete_service_options(service, {kDefaultAsrModel});
  audio::Samples samples = read_recording(wav, audio::kWindowSamples + 1, runtime::vad_model(service.backend.isa));
  if (samples.empty()) reject("{} holds no sound", wav);
  if (samples.size() > audio::kWindowSamples) reject("{} is longer than one window of 30 s: cut it", wav);
  if (output_dir) {
    make_folder(*output_dir);
    report_path = *output_dir / (name + ".json");
    outputs.protect_inputs({wav});
    outputs.check(report_path);
  }
  return samples;
}

std::optional<std::string> TrialOptions::language_for(const diagnostics::Trial& trial) const {
  const std::string asked = language.empty() ? choice_of(trial, service).defaults.language.value_or("") : language;
  return checked_as_option([&] { return trial.model().languages().code_of(asked); });
}

TrialReport TrialOptions::describe(const diagnostics::Trial& trial) const {
  const accel::BackendOptions& backend = service.backend;
  const std::optional<accel::DeviceUsage> device = trial.backend().device_usage();
  const runtime::ModelChoice& choice = choice_of(trial, service);
  TrialReport report;
  report["model"] = choice.name;
  report["wav"] = wav;
  report["backend"] = name_of(backend.kind);
  report["isa"] = name_of(backend.chosen_isa());
  report["precision"] = name_of(trial.backend().precision());
  report["kv_cache_mode"] = name_of(service.kv_mode_of(choice));
  if (device) {
    report["device"] = device->name;
    report["device_features"] = device->features;
    report_board_options(backend.board, report);
  }
  return report;
}

void TrialOptions::publish(const TrialReport& report, const std::string& summary) const {
  const std::string text = report.dump(2, ' ', /*ensure_ascii=*/false, TrialReport::error_handler_t::replace) + "\n";
  print_as_text(json ? text : summary);
  if (output_dir) outputs.write(report_path, text);
}

std::string headline_of(const TrialReport& report) {
  const auto word = [&](const char* key) { return report.at(key).get<std::string>(); };
  return fmt::format("{} on {}, {} weights, {} K/V\n", word("model"),
                     report.contains("device") ? word("device") : fmt::format("the CPU ({})", word("isa")),
                     word("precision"), word("kv_cache_mode"));
}

}  // namespace quire::cli
