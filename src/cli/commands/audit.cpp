#include <spdlog/spdlog.h>

#include <filesystem>
#include <set>

#include "base/file.h"
#include "cli/command.h"
#include "cli/io/output_file.h"
#include "execution/audit/audit.h"
#include "execution/audit/equations.h"
#include "runtime/sources/model_source.h"

namespace quire::cli {
namespace {

execution::Config config_named_by(const std::filesystem::path& record, const std::string& reference) {
  const std::filesystem::path beside = record.parent_path() / reference;
  if (std::filesystem::is_directory(beside)) return runtime::read_model_outline(beside).config;
  if (std::filesystem::exists(beside) || beside.extension() == ".json") return execution::Config::read(beside);
  return runtime::read_model_outline(reference).config;
}

class AuditCommand final : public Command {
 public:
  Guide guide() const override {
    return {.name = "audit",
            .summary = "Check the KV arithmetic in model records",
            .description =
                "A record is a JSON file that states a model's KV bytes per token, with notes. That figure is checked "
                "against the model's config, and each equation in the notes against its own result. The exit status is "
                "1 if one is wrong.",
            .examples = {{"Write a record, and check it",
                          "quire inspect -m openai/whisper-base --record base.json && quire audit base.json"}}};
  }

  void declare(Options& options) override {
    options.arguments("FILE", "The records, as quire inspect --record writes them.", append_to(records_)).required =
        true;
    options.flag(
        "fix",
        "Rewrite the wrong numbers, and keep every other byte. A mistake whose cause is uncertain is left as it is.",
        fix_);
  }

  int run() override {
    bool all_pass = true;
    for (const std::string& record : records_) {
      try {
        all_pass &= passes(record);
      } catch (const Error& error) {
        spdlog::error("{}", error.what());
        all_pass = false;
      }
    }
    return all_pass ? 0 : 1;
  }

 private:
  bool passes(const std::string& record) const {
    const auto load = [&](const std::string& reference) { return config_named_by(record, reference); };
    const std::string original = read_file(record);
    std::string text = original;
    execution::Audit audit = execution::audit_record(text, record, load);
    if (fix_ && audit.fixed_text != text) {
      // A result that feeds the next product shows that one to be wrong only once it is itself right.
      for (int round = 0; round < kMaxFixRounds && audit.fixed_text != text; ++round) {
        text = audit.fixed_text;
        const execution::Audit before = std::exchange(audit, execution::audit_record(text, record, load));
        const std::set<std::string> left(audit.mismatches.begin(), audit.mismatches.end());
        for (const std::string& mismatch : before.mismatches) {
          if (!left.contains(mismatch)) fmt::print("{}: FIXED {}\n", record, mismatch);
        }
      }
      // Fetching a config takes time, in which the record may have been edited.
      if (read_file(record) != original) reject("{} changed while it was audited, and is kept as it is", record);
      replace_file(record, text);
    }
    for (const std::string& result : audit.unchecked) fmt::print("{}: NOT CHECKED {}\n", record, result);
    for (const std::string& mismatch : audit.mismatches) fmt::print("{}: MISMATCH {}\n", record, mismatch);
    if (!audit.mismatches.empty()) return false;
    fmt::print("{}: ok, {} B/token, {} equation{} checked\n", record, execution::group_digits(audit.bytes_per_token),
               audit.equations, audit.equations == 1 ? "" : "s");
    return true;
  }

  static constexpr int kMaxFixRounds = 8;

  std::vector<std::string> records_;
  bool fix_ = false;
};

}  // namespace

std::unique_ptr<Command> make_audit_command() { return std::make_unique<AuditCommand>(); }

}  // namespace quire::cli
