#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "cli/options/trial_options.h"

namespace quire::cli {
namespace {

diagnostics::StageCost total_of(const std::vector<diagnostics::StageCost>& stages) {
  diagnostics::StageCost total{"total"};
  for (const diagnostics::StageCost& stage : stages) {
    total.seconds += stage.seconds;
    total.traffic += stage.traffic;
  }
  return total;
}

TrialReport cost_report(const diagnostics::StageCost& stage) {
  TrialReport report;
  report["seconds"] = stage.seconds;
  report["device_seconds"] = stage.traffic.waiting_seconds;
  report["submissions"] = stage.traffic.submissions;
  report["uploaded_bytes"] = stage.traffic.uploaded;
  report["downloaded_bytes"] = stage.traffic.downloaded;
  for (std::size_t kind = 0; kind < accel::kDispatchNames.size(); ++kind) {
    report["dispatches"][accel::kDispatchNames[kind]] = stage.traffic.dispatches[kind];
  }
  return report;
}

std::string cost_row(const diagnostics::StageCost& stage) {
  const accel::DeviceTraffic& traffic = stage.traffic;
  return fmt::format("  {:<16}{:>10.1f}{:>14.1f}{:>13}{:>12}{:>12}\n", stage.name, 1e3 * stage.seconds,
                     1e3 * traffic.waiting_seconds, traffic.submissions, format_bytes(traffic.uploaded),
                     format_bytes(traffic.downloaded));
}

class ProfileCommand final : public Command {
 public:
  Guide guide() const override {
    return {.name = "profile",
            .summary = "Show where one transcription's time goes",
            .description =
                "A Whisper model decodes one recording greedily, without timestamps. For each stage, the report gives "
                "the time, and on the board also the submissions, the dispatches and the bytes that were moved.",
            .examples = {{"Profile the default model, and keep the fastest of five decodings",
                          "quire profile --wav question.wav --repeat 5"}}};
  }

  void declare(Options& options) override {
    options_.declare(options);
    options.value("repeat", "N", "Decode this many times after one encoding, and report the fastest. Default: 1.",
                  integer_into(repeats_, 1, 1000));
  }

  int run() override {
    const audio::Samples samples = options_.prepare("profile");
    const diagnostics::Trial trial(options_.service);
    const diagnostics::TrialResult result = trial.run(
        samples,
        {.language = options_.language_for(trial), .most_tokens = options_.max_new_tokens, .decodes = repeats_});
    std::vector<diagnostics::StageCost> stages = result.encoding;
    const diagnostics::TrialDecode& fastest = *std::ranges::min_element(
        result.decodes, {}, [](const diagnostics::TrialDecode& decode) { return total_of(decode.stages).seconds; });
    stages.insert(stages.end(), fastest.stages.begin(), fastest.stages.end());

    report_ = options_.describe(trial);
    report_["language"] = fastest.language;
    report_["text"] = fastest.text;
    report_["tokens"] = fastest.tokens;
    summary_ = fmt::format("{}{} tokens:{}\n\n", headline_of(report_), fastest.tokens.size(), fastest.text);
    add_stages(stages);
    add_device(trial, total_of(stages).traffic);
    options_.publish(report_, summary_);
    return 0;
  }

 private:
  void add_stages(const std::vector<diagnostics::StageCost>& stages) {
    summary_ += fmt::format("  {:<16}{:>10}{:>14}{:>13}{:>12}{:>12}\n", "Stage", "ms", "on the device", "submissions",
                            "uploaded", "downloaded");
    for (const diagnostics::StageCost& stage : stages) {
      report_["stages"][stage.name] = cost_report(stage);
      summary_ += cost_row(stage);
    }
    report_["total"] = cost_report(total_of(stages));
    summary_ += cost_row(total_of(stages));
  }

  void add_device(const diagnostics::Trial& trial, const accel::DeviceTraffic& traffic) {
    TrialReport& pool = report_["pool"];
    const std::optional<accel::DeviceUsage> device = trial.backend().device_usage();
    if (!device) return;
    summary_ += "\n  Dispatches\n";
    for (std::size_t kind = 0; kind < accel::kDispatchNames.size(); ++kind) {
      summary_ += fmt::format("  {:>14}  {}\n", traffic.dispatches[kind], accel::kDispatchNames[kind]);
    }
    pool["pool_bytes"] = device->pool_limit;
    pool["used_bytes"] = device->pool_used;
    summary_ += "\n  Bytes of the pool\n";
    for (const runtime::LoadedModel& loaded : trial.loaded()) {
      const runtime::ServedModel& model = *loaded.served;
      pool["models"][model.name] = model.device_bytes;
      summary_ += fmt::format("  {:>14}  {}\n", model.device_bytes, model.name);
    }
    summary_ +=
        fmt::format("  {:>14}  in all, with staging and scratch, of {}\n", device->pool_used, device->pool_limit);
  }

  TrialOptions options_;
  int repeats_ = 1;
  TrialReport report_;
  std::string summary_;
};

}  // namespace

std::unique_ptr<Command> make_profile_command() { return std::make_unique<ProfileCommand>(); }

}  // namespace quire::cli
