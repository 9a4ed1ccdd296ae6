#include "cli/trial_options.h"

#include <nlohmann/json.hpp>

#include "cli/files.h"
#include "cli/service_options.h"

namespace quire::cli {

void TrialOptions::declare(Options& options) {
  options.value("wav", "FILE", "A recording of at most 30 s (required)", text_into(wav));
  add_model_options(options, service.models);
  add_backend_options(options, service);
  options.value("language", "LANGUAGE", "A code or a name (default: detect it)", text_into(language));
  options.value("max-new-tokens", "N", "Default: until the end token", integer_into(max_new_tokens, 1, 1 << 20));
  options.value("output-dir", "FOLDER", "Write the JSON report here", text_into(output_dir));
  options.flag("json", "Print the JSON report in place of its summary", json);
}

audio::Samples TrialOptions::prepare() {
  if (wav.empty()) fail(Fault::usage, "give a recording with --wav FILE");
  complete_service_options(service, {kDefaultSpeechModel});
  audio::Samples samples = read_recording(wav, audio::kWindowSamples + 1);
  if (samples.empty()) reject("{} holds no sound", wav);
  if (samples.size() > audio::kWindowSamples) reject("{} is longer than one window of 30 s: cut it", wav);
  if (output_dir) make_folder(*output_dir);
  return samples;
}

std::optional<std::string> TrialOptions::language_for(const tasks::Trial& trial) const {
  return checked_as_option([&] { return trial.format().language_code(language); });
}

TrialReport TrialOptions::describe(tasks::Trial& trial) const {
  const accel::BackendOptions& backend = service.backend;
  const std::optional<accel::BoardUsage> board = trial.backend().board_usage();
  const std::string& name = trial.speech_model().name;
  TrialReport report;
  report["model"] = name;
  report["wav"] = wav;
  report["backend"] = board ? "board" : "cpu";
  report["isa"] = name_of(backend.isa.value_or(accel::supported_isas().back()));
  report["precision"] = name_of(backend.precision);
  report["kv_cache_mode"] =
      name_of(service.kv_mode_of(*std::ranges::find(service.models, name, &tasks::ModelChoice::name)));
  if (board) {
    report["device"] = board->device;
    report["chain_qkv"] = !backend.board.separate_qkv;
    report["fused_attention"] = !backend.board.plain_attention;
    report["cross_attention_mask"] = backend.board.cross_attention_mask;
  }
  return report;
}

void TrialOptions::publish(const std::string& name, const TrialReport& report, const std::string& summary) const {
  const std::string text = report.dump(2, ' ', /*ensure_ascii=*/false, TrialReport::error_handler_t::replace) + "\n";
  fmt::print("{}", json ? text : summary);
  if (output_dir) write_file(*output_dir / (name + ".json"), text);
}

std::string headline_of(const TrialReport& report) {
  const auto word = [&](const char* key) { return report.at(key).get<std::string>(); };
  return fmt::format("{} on {}, {} weights, {} K/V\n", word("model"),
                     report.contains("device") ? word("device") : fmt::format("the CPU ({})", word("isa")),
                     word("precision"), word("kv_cache_mode"));
}

}  // namespace quire::cli
