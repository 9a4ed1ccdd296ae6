#include <fmt/format.h>

#include "cli/command.h"
#include "cli/options/service_options.h"
#include "runtime/sources/model_source.h"

namespace quire::cli {
namespace {

class PullCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.arguments("MODEL", "Hub ids, each with an optional :TAG and @REVISION", append_to(models_)).required = true;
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
