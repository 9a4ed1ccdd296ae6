#include <limits>

#include "cli/command.h"
#include "cli/inspection/inspection.h"
#include "cli/io/output_file.h"
#include "cli/options/board_options.h"
#include "cli/options/default_voice.h"
#include "cli/options/service_options.h"
#include "cli/options/tts_options.h"
#include "execution/audit/audit.h"

namespace quire::cli {
namespace {

constexpr int kMaxInspectedBatch = 1'000'000;

class InspectCommand final : public Command {
 public:
  void declare(Options& options) override {
    add_model_options(options, service_.models);
    options.value("max-tokens", "N", "Context of each sequence (default 8192)",
                  integer_into(max_tokens_, 1, std::numeric_limits<int>::max()));
    options.value("batch", "N", "Sequences at once (default 1)", integer_into(batch_, 1, kMaxInspectedBatch));
    options.value("precision", "int4|int8|fp16|fp32", "Count the weights at this precision, and not as stored",
                  precision_into(service_.asked_precision));
    options.value("kv-cache-mode", "fp16|fp32|int8|turbo4", "How K and V are stored", kv_mode_into(service_.kv_mode));
    options.value("threads", "N", "Compute threads, which each need scratch (default: every usable processor)",
                  threads_into(service_.backend.threads));
    add_pool_options(options, service_);
    add_speculation_options(options, service_);
    add_spool_option(options, service_);
    add_board_sizing_options(options, service_.backend);
    tts_jobs_.declare(options);
    options.flag("json", "Print the estimate as JSON", json_);
    options.flag("record", "Write one model's record for `quire audit`, in place of the estimate", record_);
    outputs_.declare(options);
    options.argument("FILE", "With --record: where it goes (default stdout)", text_into(record_file_));
  }

  int run() override {
    if (record_file_ && !record_) fail(Fault::usage, "give the model as -m {}", *record_file_);
    if (record_ && service_.models.size() != 1) fail(Fault::usage, "--record takes exactly one model, given with -m");
    const bool takes_defaults = service_.models.empty();
    complete_service_options(service_, {kDefaultTextModel, kDefaultAsrModel});
    tts_jobs_.reserve_in(service_);
    if (takes_defaults) add_default_voice(service_);
    if (record_) {
      write_record(service_.models.front());
      return 0;
    }
    execution::Workload workload;
    if (max_tokens_) workload.context = *max_tokens_;
    if (batch_) workload.batch = *batch_;
    const Inspection inspection = inspect_models(service_, workload);
    const Verdict verdict = judge(inspection, /*whole_workload=*/max_tokens_ || batch_);
    fmt::print("{}", json_ ? inspection_as_json(inspection, verdict) : inspection_as_text(inspection, verdict));
    return 0;
  }

 private:
  void write_record(const runtime::ModelChoice& model) {
    const std::string record =
        execution::write_record(model.name, read_inspected_outline(model.source).config, service_.kv_mode_of(model));
    if (!record_file_) {
      fmt::print("{}", record);
    } else {
      outputs_.protect_inputs({model.source, model.source + "/config.json"});
      outputs_.write(*record_file_, record);
    }
  }

  runtime::ServiceOptions service_;
  std::optional<int> max_tokens_;
  std::optional<int> batch_;
  TtsJobsFlag tts_jobs_;
  bool json_ = false;
  bool record_ = false;
  std::optional<std::string> record_file_;
  Outputs outputs_;
};

}  // namespace

std::unique_ptr<Command> make_inspect_command() { return std::make_unique<InspectCommand>(); }

}  // namespace quire::cli
