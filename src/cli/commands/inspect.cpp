#include <limits>

#include "cli/command.h"
#include "cli/inspection/inspection.h"
#include "cli/io/output_file.h"
#include "cli/io/terminal.h"
#include "cli/loading/default_voice.h"
#include "cli/loading/folder_names.h"
#include "cli/loading/load_service.h"
#include "cli/options/board_options.h"
#include "cli/options/service_options.h"
#include "cli/options/tts_options.h"
#include "execution/audit/audit.h"

namespace quire::cli {
namespace {

constexpr int kMaxInspectedBatch = 1'000'000;

class InspectCommand final : public Command {
 public:
  Guide guide() const override {
    return {.name = "inspect",
            .summary = "Estimate a model's memory before you download it",
            .description =
                "Only a model's config and headers are fetched. The report has an estimate for any engine, then what "
                "quire serve would hold with the same options, and last a verdict on whether that fits.",
            .examples = {{"Ask whether a model fits in 2 GiB",
                          "quire inspect -m HuggingFaceTB/SmolLM2-1.7B-Instruct --precision int4 --memory-limit 2GiB"},
                         {"Size the default models for four chats of 4,096 tokens at once",
                          "quire inspect --max-tokens 4096 --batch 4"}}};
  }

  void declare(Options& options) override {
    add_model_option(options, service_.models,
                     "A model to estimate, or a bare config.json. Repeat it for several, which add up. Default: those "
                     "of quire serve.");
    options.value("max-tokens", "N",
                  "The context of each sequence, in tokens. With this or --batch, the models fit only if the KV pool "
                  "holds all those sequences at once. Default: 8192.",
                  integer_into(max_tokens_, 1, std::numeric_limits<int>::max()));
    options.value("batch", "N", "The number of sequences that run at once. Default: 1.",
                  integer_into(batch_, 1, kMaxInspectedBatch));
    options.value("precision", "TYPE",
                  "Count the weights as int4, int8, fp16 or fp32. Default: as they are stored for the estimate, and as "
                  "quire serve would hold them for its plan.",
                  precision_into(service_.asked_precision));
    options.flag("json", "Print the report as JSON, in which what is unknown is null.", json_);
    options.group("Records");
    options.flag("record", "Write one model's record for quire audit, in place of the report.", record_);
    outputs_.declare(options);
    options.argument("FILE", "Where --record writes. Default: standard output.", text_into(record_file_));
    add_engine_options(options, service_);
    add_sizing_options(options, service_);
    options.group(kMemoryGroup);
    add_spool_option(options, service_);
    tts_jobs_.declare(options);
    add_board_sizing_options(options, service_.backend);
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
    name_folders(service_.models);
    execution::Workload workload;
    if (max_tokens_) workload.context = *max_tokens_;
    if (batch_) workload.batch = *batch_;
    const Inspection inspection = inspect_models(service_, workload);
    const Verdict verdict = judge(inspection, /*whole_workload=*/max_tokens_ || batch_);
    print_as_text(json_ ? inspection_as_json(inspection, verdict) : inspection_as_text(inspection, verdict));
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
