#include <fmt/format.h>

#include "cli/command.h"
#include "cli/options/service_options.h"
#include "runtime/sources/model_source.h"

namespace quire::cli {
namespace {

class PullCommand final : public Command {
 public:
  Guide guide() const override {
    return {.name = "pull",
            .summary = "Download models",
            .description =
                "The files go into the Hugging Face cache, which other tools share, and each model's path is printed. "
                "Any command downloads what it lacks, so this is for doing it ahead of time. A download resumes where "
                "it broke off, and a model that quire cannot run is refused.",
            .examples = {{"Download a speech model and a chat model",
                          "quire pull openai/whisper-base HuggingFaceTB/SmolLM2-360M-Instruct"},
                         {"Download one voice of a repository", "quire pull rhasspy/piper-voices:en_GB-cori-high"}}};
  }

  void declare(Options& options) override {
    options.arguments("MODEL", "The models to download, as hub ids.", append_to(models_)).required = true;
  }

  int run() override {
    for (const std::string& model : models_)
      fmt::print("{}\n", runtime::pull_model(parse_model_choice(model).source).native());
    return 0;
  }

 private:
  std::vector<std::string> models_;
};

}  // namespace

std::unique_ptr<Command> make_pull_command() { return std::make_unique<PullCommand>(); }

}  // namespace quire::cli
