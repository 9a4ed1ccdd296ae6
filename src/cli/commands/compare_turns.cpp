#include <array>
#include <nlohmann/json.hpp>

#include "base/json_file.h"
#include "cli/command.h"

namespace quire::cli {
namespace {

class CompareTurnsCommand final : public Command {
 public:
  Guide guide() const override {
    return {.name = "compare-turns",
            .summary = "Compare two reports of quire voice",
            .description =
                "The times of two turns are set side by side. The exit status is 1 unless their transcripts, chat "
                "tokens and spoken text are the same.",
            .examples = {{"Compare the first two turns in a folder",
                          "quire compare-turns turns/turn-001.json turns/turn-002.json"}}};
  }

  void declare(Options& options) override {
    options.argument("FILE", "A report that quire voice --output-dir wrote.", text_into(first_)).required = true;
    options.argument("OTHER_FILE", "The report to compare it with.", text_into(second_)).required = true;
  }

  int run() override {
    const nlohmann::json first = read_report(first_);
    const nlohmann::json second = read_report(second_);
    bool same = true;
    for (const char* key : kCompared) {
      same &= first[key] == second[key];
      fmt::print("{:<20}{}\n", key, first[key] == second[key] ? "same" : "DIFFERENT");
      if (first[key] != second[key]) fmt::print("  first:  {}\n  second: {}\n", first[key].dump(), second[key].dump());
    }
    fmt::print("\n{:<20}{:>9}{:>9}{:>9}\n", "seconds", "first", "second", "change");
    for (const char* key : {"recognition", "first_token", "cached_decoder", "synthesis", "first_audio", "processing",
                            "onset_to_reply_end"}) {
      const auto one = first["seconds"].value(key, nlohmann::json());
      const auto other = second["seconds"].value(key, nlohmann::json());
      const auto show = [](const nlohmann::json& time) {
        return time.is_number() ? fmt::format("{:.3f}", time.get<double>()) : "-";
      };
      const bool both = one.is_number() && other.is_number();
      fmt::print("{:<20}{:>9}{:>9}{:>9}\n", key, show(one), show(other),
                 both ? fmt::format("{:+.3f}", other.get<double>() - one.get<double>()) : "-");
    }
    return same ? 0 : 1;
  }

 private:
  static constexpr std::array kCompared{"transcript", "chat_tokens", "spoken_text"};

  static nlohmann::json read_report(const std::string& path) {
    nlohmann::json report = read_json_object(path);
    for (const char* key : kCompared) {
      if (!report.contains(key)) reject("{} is not a report of `quire voice`: it has no `{}`", path, key);
    }
    if (!report["seconds"].is_object()) reject("{} is not a report of `quire voice`: it has no `seconds`", path);
    return report;
  }

  std::string first_;
  std::string second_;
};

}  // namespace

std::unique_ptr<Command> make_compare_turns_command() { return std::make_unique<CompareTurnsCommand>(); }

}  // namespace quire::cli
